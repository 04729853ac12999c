package errs

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/rbackit/rbackit/retry"
)

// Some answers differ only in their message. A policy chooses the end of its denial, and a user the names and values that
// the server quotes. So each pattern starts where the message does, and steps over what is quoted.
const (
	quoted = `"(?:[^"\\]|\\.)*"`
	// forbidden is what the server puts before the words of an admission plugin or of the escalation check.
	forbidden = `^(?:\S+ (?:` + quoted + ` )?is )?forbidden: `
	// mutatingPolicy starts the denial by a MutatingAdmissionPolicy, which replaces the whole message and does not name
	// its kind. A policy that cannot be configured has no binding in it.
	mutatingPolicy = `^policy (?:'[^']*' with binding '[^']*'|` + quoted + `) denied request: `
)

var (
	denied = regexp.MustCompile(`^admission webhook ` + quoted + ` denied the request|` + forbidden + `ValidatingAdmissionPolicy '|` + mutatingPolicy)
	// notReady is a 403 that ends by itself: a new quota has not been counted, or a plugin's cache has not synced.
	notReady  = regexp.MustCompile(forbidden + `(?:status unknown for quota: |not yet ready to handle request$)`)
	overQuota = regexp.MustCompile(forbidden + `exceeded quota: `)
	// tooLargeForEtcd is etcd's refusal, which the server passes on as a plain 500.
	tooLargeForEtcd = regexp.MustCompile(`^(?:Internal error occurred: )?` +
		`(?:etcdserver: request is too large|rpc error: code = ResourceExhausted desc = .*message larger than max)`)
	// misfit is the refusal of an applied body that does not fit the kind's schema, which is a plain 500 too.
	misfit = regexp.MustCompile(`^(?:Internal error occurred: )?failed to (?:create typed (?:patch|live) object|convert new object|prune fields|merge config)`)
	// otherVersion is a failure to convert an object to the version of an entry of its managedFields. The same words after
	// "failed to create typed" are about the object in its own version.
	otherVersion = regexp.MustCompile(`^(?:Internal error occurred: )?(?:failed to (?:prune fields|convert \w+ object)[^"]*: )?` +
		`(?:request to convert CR to an invalid group/version: |(?:errors:\s+)?\..*: field not declared in schema)`)
	conversionDown = regexp.MustCompile(`^[^"]*conversion webhook for `)
	// terminatingCRD is a 405 up to Kubernetes 1.29 at least, and later a 403.
	terminatingCRD = regexp.MustCompile(`(?:^|` + forbidden + `)create not allowed while custom resource definition is terminating$`)
	escalates      = regexp.MustCompile(forbidden + `user ` + quoted + ` \(groups=.*\) is attempting to grant RBAC permissions`)
	aggregates     = regexp.MustCompile(forbidden + `must have cluster-admin privileges to use the aggregationRule`)

	quotation = regexp.MustCompile(quoted)
	// unchangeable is how validation words an immutable field, for which there is no type of cause.
	unchangeable = regexp.MustCompile(`is immutable|may not change once set|cannot change roleRef|failed rule: self == oldSelf$|` +
		`cannot be (?:modified|cleared) once set|cannot be set once created|may not be changed in an update|` +
		`^Forbidden: (?:updates to .* are forbidden|pod updates may not (?:change fields|add or remove containers))`)
	// exclusive is how validation, and the rules of most CRDs, word fields that exclude each other.
	exclusive = regexp.MustCompile(`(?i)(?:more than|only|exactly|at most) (?:1|one) |may (?:not|only) be specified when|cannot be both set|mutually exclusive`)
)

// StatusOf returns the API server's answer that err wraps. Its Code is zero if there is none. It is for classifying, and
// must not be shown: it is the answer as it was before [Redact].
func StatusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return metav1.Status{}
	}
	if r, ok := status.(*redactedStatus); ok {
		return StatusOf(r.original())
	}
	return status.Status()
}

// IsDenial reports whether an admission webhook or an admission policy, validating or mutating, refused the request. The
// policy chooses the code, the reason and the details, so ask this before taking a write's NotFound, AlreadyExists,
// Conflict or Invalid for a fact about the object. A webhook that could not be called has denied nothing.
func IsDenial(err error) bool {
	return err != nil && denied.MatchString(StatusOf(err).Message)
}

// IsRace is retry.IsRace, except that a policy's 409 does not count: no other writer was involved.
func IsRace(err error) bool { return retry.IsRace(err) && !IsDenial(err) }

// IsTransient reports whether the same request may well succeed later. That includes a denial with the code 408, 429
// or 5xx, which is how a webhook says that it is busy or broken.
func IsTransient(err error) bool {
	switch status := StatusOf(err); {
	case status.Code == 0:
		return isInterruption(err)
	case status.Code >= http.StatusInternalServerError:
		return !isTooLarge(err) && !isMisfit(err)
	case status.Code == http.StatusForbidden:
		return notReady.MatchString(status.Message)
	case status.Code == http.StatusGone:
		// etcd was compacted between two pages of a list. The next attempt starts at the first page, with a new token.
		return status.Reason == metav1.StatusReasonExpired && !IsDenial(err)
	default:
		return IsRace(err) || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout
	}
}

// isInterruption reports whether a request ended without an answer.
func isInterruption(err error) bool {
	// utilnet goes by the text, of which a part may have been masked.
	if r := (*redacted)(nil); errors.As(err, &r) && isInterruption(r.original()) {
		return true
	}
	cancelled := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	disconnected := errors.As(err, new(net.Error)) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
	return cancelled || disconnected
}

// IsRefusal reports whether the server turned a write down for good, so that it certainly was not stored.
func IsRefusal(err error) bool {
	return StatusOf(err).Code != 0 && !IsTransient(err)
}

// IsOverQuota reports whether a ResourceQuota has refused a write, which the deletion of another object may change.
func IsOverQuota(err error) bool { return overQuota.MatchString(StatusOf(err).Message) }

func isTooLarge(err error) bool {
	switch status := StatusOf(err); {
	case IsDenial(err):
		return false
	case status.Code == http.StatusInternalServerError:
		return tooLargeForEtcd.MatchString(status.Message)
	case apierrors.IsInvalid(err):
		return hasCause(status, func(cause metav1.StatusCause) bool {
			return cause.Type == metav1.CauseTypeTooLong && cause.Field == "metadata.annotations"
		})
	}
	return apierrors.IsRequestEntityTooLargeError(err)
}

func isMisfit(err error) bool {
	status := StatusOf(err)
	return status.Code == http.StatusInternalServerError && misfit.MatchString(status.Message) && !conversionDown.MatchString(status.Message)
}

// BlamesOtherVersion reports whether an apply has failed because the object cannot be converted to another API version: the
// CRD has dropped that, or it lacks one of the object's fields.
func BlamesOtherVersion(err error) bool {
	status := StatusOf(err)
	return status.Code == http.StatusInternalServerError && otherVersion.MatchString(status.Message)
}

// RefusesChange reports whether validation has refused a write for the sake of fields that a body might have. A stored status
// that has become invalid is no reason to remove or delete anything.
func RefusesChange(err error) bool {
	if !apierrors.IsInvalid(err) || IsDenial(err) || isTooLarge(err) {
		return false
	}
	causes := Causes(err)
	return len(causes) > 0 && !slices.ContainsFunc(causes, isInStatus)
}

func isInStatus(cause metav1.StatusCause) bool { return strings.HasPrefix(cause.Field+".", "status.") }

// LacksField reports whether cause does not say where the fault is, as for a oneOf, or a CEL rule on the whole object.
func LacksField(cause metav1.StatusCause) bool { return cause.Field == "" || cause.Field == "<nil>" }

// SaysImmutable reports whether a refusal has the words for a field that cannot be changed.
func SaysImmutable(err error) bool { return hasCause(StatusOf(err), isImmutableField) }

// Complaint returns the message of cause without the value that it quotes.
func Complaint(cause metav1.StatusCause) string {
	return cause.Message[strings.LastIndex(cause.Message, ": ")+1:]
}

// Causes returns what validation has complained of, in fields such as spec.ports[1].name.
func Causes(err error) []metav1.StatusCause {
	if details := StatusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

// IsExclusion reports whether cause is about fields of which only one may be set.
func IsExclusion(cause metav1.StatusCause) bool { return exclusive.MatchString(cause.Message) }

func isImmutableField(cause metav1.StatusCause) bool {
	if cause.Type != metav1.CauseTypeFieldValueInvalid && cause.Type != metav1.CauseTypeForbidden {
		return false
	}
	return unchangeable.MatchString(quotation.ReplaceAllString(cause.Message, `""`))
}

func hasCause(status metav1.Status, matches func(metav1.StatusCause) bool) bool {
	return status.Details != nil && slices.ContainsFunc(status.Details.Causes, matches)
}
