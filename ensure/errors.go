package ensure

import (
	"errors"
	"net/http"

	"github.com/rbackit/rbackit/internal/errs"
)

// Errors to test for with errors.Is. An error also wraps the API error that caused it, if there is one, so
// apierrors.IsForbidden and the like work.
var (
	// ErrInvalid says that the object or an option was refused before anything was written. A binding in a Set, or a shared
	// one, still loses its stale subjects. A member's retention is still stored.
	ErrInvalid = errs.ErrInvalid
	// ErrImmutable says that the object differs in a field that cannot be changed; see [Recreate].
	ErrImmutable = errs.ErrImmutable
	// ErrNotOwned says that the object is somebody else's; see [WhenForeign].
	ErrNotOwned = errs.ErrNotOwned
	// ErrTerminating says that the object, or its namespace, is being deleted.
	ErrTerminating = errs.ErrTerminating
	// ErrMissing says that something needed does not exist: the namespace, a binding's role, a supplied ServiceAccount,
	// or an object that the call may not create.
	ErrMissing = errs.ErrMissing
	// ErrTooLarge says that the object, its data or its annotations would exceed the server's limit.
	ErrTooLarge = errs.ErrTooLarge
	// ErrContested says that somebody undoes what the call wants: admission alters the write, or another writer keeps
	// changing the object back. The Ensurer holds back from repeating the write.
	ErrContested = errs.ErrContested
)

// Reason returns one CamelCase word for the result, which is always valid as the reason of a metav1.Condition, and never
// one that a server or a webhook chose.
//
// Without Err it is the operation: Unchanged, Created, Patched, Recreated or Deleted. The zero Result has Unknown. With
// Err it is the first of these that applies, since an error can have several causes:
//
//	Denied           a policy given to [Allow] refused
//	Invalid, Immutable, NotOwned, Terminating, Missing, TooLarge, Contested
//	                 Err is [ErrInvalid], [ErrImmutable], and so on
//	AdmissionDenied  a webhook or a ValidatingAdmissionPolicy refused, with a code other than 408, 429 and 5xx
//	Forbidden        the operator lacks a permission, or a quota is used up
//	Transient        a timeout, a lost connection, too many lost races, a 429 or a 5xx, a list that took too long, or a quota
//	                 that is not counted yet: the same call may succeed later
//	Failed, Skipped  any other error, by the operation
//
// A later release may add a word for a new class of error.
func (r Result) Reason() string {
	if r.Err != nil {
		return r.cause().reason()
	}
	switch r.Operation {
	case Unchanged:
		return "Unchanged"
	case Created:
		return "Created"
	case Patched:
		return "Patched"
	case Recreated:
		return "Recreated"
	case Deleted:
		return "Deleted"
	case Skipped, Failed:
		return r.cause().reason()
	}
	return "Unknown"
}

// cause is why a call failed or stood back. The lower one is preferred: what somebody has to put right comes before what
// may pass by itself.
type cause uint8

const (
	causeDenied cause = iota
	causeInvalid
	causeImmutable
	causeNotOwned
	causeTerminating
	causeMissing
	causeTooLarge
	causeContested
	causeAdmissionDenied
	causeForbidden
	causeTransient
	causeFailed
	causeSkipped
)

func (c cause) reason() string {
	reason, _ := c.words()
	return reason
}

// words returns the reason, and what a condition's message says. Users' alerts match on the reason, so it must never change.
func (c cause) words() (reason, explanation string) {
	switch c {
	case causeDenied:
		return "Denied", "not allowed by the operator's policy"
	case causeInvalid:
		return "Invalid", "the desired object or an option is invalid"
	case causeImmutable:
		return "Immutable", "a field differs that cannot be changed"
	case causeNotOwned:
		return "NotOwned", "blocked by an object that is somebody else's"
	case causeTerminating:
		return "Terminating", "the object, its namespace or its owner is being deleted"
	case causeMissing:
		return "Missing", "something needed does not exist, such as the namespace, a role or a CRD"
	case causeTooLarge:
		return "TooLarge", "too large to store"
	case causeContested:
		return "Contested", "admission or another writer undoes the change"
	case causeAdmissionDenied:
		return "AdmissionDenied", "denied by an admission webhook or policy"
	case causeForbidden:
		return "Forbidden", "the operator lacks a permission, or a quota is used up"
	case causeTransient:
		return "Transient", "a request failed, and may succeed later"
	case causeSkipped:
		return "Skipped", "left for later"
	}
	return "Failed", "failed, see the operator's log"
}

func (r *Result) cause() cause {
	c := causeOf(r.Err)
	if c == causeFailed && r.Operation == Skipped {
		return causeSkipped
	}
	return c
}

func causeOf(err error) cause {
	switch {
	case err == nil:
		return causeFailed
	case errors.Is(err, errs.ErrDenied):
		return causeDenied
	case errors.Is(err, ErrInvalid):
		return causeInvalid
	case errors.Is(err, ErrImmutable):
		return causeImmutable
	case errors.Is(err, ErrNotOwned):
		return causeNotOwned
	case errors.Is(err, ErrTerminating):
		return causeTerminating
	case errors.Is(err, ErrMissing):
		return causeMissing
	case errors.Is(err, ErrTooLarge):
		return causeTooLarge
	case errors.Is(err, ErrContested):
		return causeContested
	case errs.IsTransient(err): // ahead of the next two, which it overlaps: a busy webhook, a quota that is not counted yet
		return causeTransient
	case errs.IsDenial(err):
		return causeAdmissionDenied
	case errs.StatusOf(err).Code == http.StatusForbidden:
		return causeForbidden
	}
	return causeFailed
}
