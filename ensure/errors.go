package ensure

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/retry"
)

// Errors to test for with errors.Is. An error also wraps the API error that caused it, if there is one, so
// apierrors.IsForbidden and the like work.
var (
	// ErrInvalid says that the object or an option was refused before anything was written.
	ErrInvalid = errors.New("invalid")
	// ErrImmutable says that the object differs in a field that cannot be changed; see [Recreate].
	ErrImmutable = errors.New("immutable")
	// ErrNotOwned says that the object is somebody else's; see [WhenForeign].
	ErrNotOwned = errors.New("not owned")
	// ErrTerminating says that the object, or its namespace, is being deleted.
	ErrTerminating = errors.New("terminating")
	// ErrMissing says that something needed does not exist: the namespace, a binding's role, a supplied account, or an
	// object that the call may not create.
	ErrMissing = errors.New("missing")
	// ErrTooLarge says that the object, its data or its annotations would exceed the server's limit.
	ErrTooLarge = errors.New("too large")
)

// failure is an error in the library's own words, which wraps its causes without repeating them.
type failure struct {
	text   string
	causes []error
}

func (f *failure) Error() string   { return f.text }
func (f *failure) Unwrap() []error { return f.causes }

// fail returns an error that is class, which may be nil, and wraps what format does.
func fail(class error, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	causes := []error{err}
	if class != nil {
		causes = append(causes, class)
	}
	return &failure{text: err.Error(), causes: causes}
}

// about names the object in err, and makes it one line.
func about(kind string, key client.ObjectKey, err error) error {
	text := strings.NewReplacer("\r", " ", "\n", " ").Replace(err.Error())
	return &failure{text: object.Name(kind, key) + ": " + text, causes: []error{err}}
}

// explain adds the cause and the way out to an error of the client, for a request about an object of kind k.
func explain(k *kind, err error) error {
	if own := new(*failure); errors.As(err, own) {
		return err
	}
	switch status := statusOf(err); {
	case k.isStray404(err):
		return fail(nil, "%w: this 404 is not the API server's, so check what stands in front of it", err)
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return fail(ErrTerminating, "its namespace is being deleted (%w): wait until that is done", err)
	case apierrors.IsNotFound(err) && status.Details != nil && status.Details.Kind == "namespaces":
		return fail(ErrMissing, "its namespace does not exist (%w): create that first", err)
	case apierrors.IsNotFound(err) && k.binds:
		return fail(ErrMissing, "the role in its roleRef does not exist (%w): create the role first, or let the operator bind it", err)
	case isTooLarge(err):
		return fail(ErrTooLarge, "it is too large to store (%w): split it over several objects", err)
	case apierrors.IsForbidden(err) && strings.Contains(status.Message, "attempting to grant RBAC permissions"):
		if k.binds {
			return fail(nil, `%w: give the operator those rules, or the verb "bind" on the role`, err)
		}
		return fail(nil, `%w: give the operator those rules, or the verb "escalate" on this role`, err)
	case apierrors.IsForbidden(err) && strings.Contains(status.Message, "aggregationRule"):
		return fail(nil, `%w: give the operator the verb "escalate" on this role`, err)
	case apierrors.IsForbidden(err):
		return fail(nil, "%w: give the operator that right (rbackit's docs/permissions.md lists them), or lift the policy that refuses", err)
	case apierrors.IsInvalid(err) && strings.Contains(status.Message, "is immutable"):
		return fail(ErrImmutable, "%w: delete the object, so that it can be made anew", err)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return fail(ErrInvalid, "%w: correct the desired object", err)
	case retry.IsRace(err):
		return fail(nil, "%w: another writer keeps changing it, so try again later, or allow more attempts with ensure.Retry", err)
	case isPassing(err):
		return fail(nil, "%w: try again", err)
	}
	return err
}

func statusOf(err error) metav1.Status {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}

// isTooLarge goes by the message where etcd refuses, which the server reports as a plain 500.
func isTooLarge(err error) bool {
	status := statusOf(err)
	mentions := func(phrase string) bool { return strings.Contains(status.Message, phrase) }
	return apierrors.IsRequestEntityTooLargeError(err) ||
		status.Code == http.StatusInternalServerError && (mentions("request is too large") || mentions("message larger than max")) ||
		apierrors.IsInvalid(err) && status.Details != nil && slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
			return cause.Type == metav1.CauseTypeTooLong && cause.Field == "metadata.annotations"
		})
}

// isPassing reports whether the same request may well succeed later.
func isPassing(err error) bool {
	if code := statusOf(err).Code; code != 0 {
		return retry.IsRace(err) || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout ||
			code >= http.StatusInternalServerError && !isTooLarge(err)
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(net.Error)) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// isRefusal reports whether the server turned a write down for good, so that it certainly did not land.
func isRefusal(err error) bool {
	return statusOf(err).Code != 0 && !isPassing(err)
}
