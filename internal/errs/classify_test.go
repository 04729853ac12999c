package errs_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rbackit/rbackit/internal/errs"
)

// verdict is all that the package makes of an error.
type verdict struct {
	class                   error
	denial, transient, race bool
	remedy                  string
}

var binding = errs.Resource{BuiltIn: true, Binding: true}

func (want verdict) check(t *testing.T, err error) {
	t.Helper()
	explained := binding.Explain(err)
	for _, err := range []error{err, explained} {
		assert.Equal(t, want.denial, errs.IsDenial(err), "IsDenial: %v", err)
		assert.Equal(t, want.transient, errs.IsTransient(err), "IsTransient: %v", err)
		assert.Equal(t, want.race, errs.IsRace(err), "IsRace: %v", err)
		assert.False(t, binding.IsStray404(err), "IsStray404: %v", err)
	}
	for _, class := range []error{errs.ErrInvalid, errs.ErrImmutable, errs.ErrTerminating, errs.ErrMissing, errs.ErrTooLarge} {
		assert.Equal(t, errors.Is(class, want.class), errors.Is(explained, class), "%v: %v", class, explained)
	}
	assert.ErrorContains(t, explained, want.remedy)
}

func answer(code int32, reason metav1.StatusReason, message string, causes ...metav1.StatusCause) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{Kind: "namespaces", Causes: causes},
	}}
}

func forbidden(name, words string) error {
	return apierrors.NewForbidden(schema.GroupResource{Group: "rbac.authorization.k8s.io", Resource: "rolebindings"}, name, errors.New(words))
}

func invalid(cause *field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Thing"}, "x", field.ErrorList{cause})
}

func samples() map[error]verdict {
	const (
		webhook  = `admission webhook "a.example.com" denied the request: `
		mutating = `policy 'p' with binding 'b' denied request: `
		policy   = `ValidatingAdmissionPolicy 'p' with binding 'b' denied request: `
		quota    = "status unknown for quota: q, resources: secrets"
	)
	spec := field.NewPath("spec")
	denial, again := verdict{denial: true, remedy: "that policy"}, verdict{transient: true, remedy: "try again"}
	busy, permission := verdict{denial: true, transient: true, remedy: "try again"}, verdict{remedy: "that permission"}
	immutable, tooLarge := verdict{class: errs.ErrImmutable}, verdict{class: errs.ErrTooLarge}
	terminating := metav1.StatusCause{Type: corev1.NamespaceTerminatingCause}
	all := map[error]verdict{}
	add := func(want verdict, list ...error) {
		for _, err := range list {
			all[err] = want
		}
	}
	add(denial,
		answer(400, "", `admission webhook "a.example.com" denied the request without explanation`),
		answer(403, "Forbidden", webhook+"no", terminating),
		answer(403, "Forbidden", webhook+forbidden("x", quota).Error()),
		answer(404, "NotFound", webhook+"no", metav1.StatusCause{Type: metav1.CauseTypeUnexpectedServerResponse}),
		answer(409, "Conflict", webhook+"no"),
		answer(409, "AlreadyExists", webhook+"no"),
		answer(413, "RequestEntityTooLarge", forbidden(`odd "name`, policy+"no").Error()),
		answer(422, "Invalid", forbidden("x", policy+"field is immutable").Error()),
		forbidden("", policy+quota),
		answer(403, "Invalid", mutating+"field is immutable", metav1.StatusCause{Message: mutating + "field is immutable"}),
		answer(403, "Forbidden", mutating+"failed to configure binding: no params found"),
		answer(403, "Forbidden", `policy "p" denied request: failed to configure policy: `+quota),
		answer(410, "Expired", webhook+"no"))
	add(verdict{}, answer(410, "Gone", "it is no longer available"))
	add(busy, answer(429, "", webhook+"later"), answer(500, "", webhook+"etcdserver: request is too large"))
	add(again,
		forbidden("x", quota),
		forbidden("x", "not yet ready to handle request"),
		apierrors.NewInternalError(errors.New(`failed calling webhook "a.example.com": etcdserver: request is too large`)),
		apierrors.NewTooManyRequests("slow down", 1),
		apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result."),
		apierrors.NewResourceExpired("The resourceVersion for the provided list is too old."),
		&url.Error{Op: "Post", URL: "https://127.0.0.1/namespaces/team/secrets", Err: context.DeadlineExceeded},
		errors.New("http2: client connection lost"))
	add(verdict{remedy: "less of that quota"}, forbidden("x", "exceeded quota: q"))
	const definition = "create not allowed while custom resource definition is terminating"
	add(verdict{class: errs.ErrTerminating, remedy: "its CRD"}, forbidden("x", definition), answer(405, "MethodNotAllowed", definition))
	add(verdict{class: errs.ErrInvalid, remedy: "stored status"}, invalid(field.Invalid(field.NewPath("status", "storedVersions"), "v1", "no")))
	const pruning = "failed to prune fields: failed to convert merged object to last applied version: "
	add(again, answer(500, "", pruning+`conversion webhook for example.com/v1, Kind=Thing failed: Post "https://127.0.0.1/": EOF`))
	add(verdict{class: errs.ErrInvalid}, answer(500, "", pruning+".spec.mode: field not declared in schema"))
	for _, words := range []string{
		"field cannot be modified once set", "field cannot be cleared once set", "field cannot be set once created",
		"failed rule: self == oldSelf", "may not be changed in an update.",
	} {
		add(immutable, invalid(field.Invalid(spec, "x", words)))
	}
	add(permission,
		forbidden(`x" is forbidden: `+quota, `User "u" cannot create`),
		forbidden(webhook+policy, `User "u" cannot create`),
		forbidden(mutating, `User "u" cannot create`),
		forbidden("aggregationRule is attempting to grant RBAC permissions", `User "u" cannot create`))
	add(verdict{remedy: `"bind"`}, forbidden("x", `user "u" (groups=["g"]) is attempting to grant RBAC permissions not currently held:`))
	add(verdict{remedy: `"escalate"`}, forbidden("x", "must have cluster-admin privileges to use the aggregationRule"))
	add(immutable,
		invalid(field.Invalid(spec, "v", "field is immutable")),
		invalid(field.Invalid(spec, "v", "may not change once set")),
		invalid(field.Forbidden(spec, "field is immutable when `immutable` is set")),
		invalid(field.Forbidden(spec, "updates to statefulset spec for fields other than 'replicas' are forbidden")))
	add(verdict{class: errs.ErrInvalid},
		invalid(field.Invalid(spec, `a "field" is immutable`, "must be a DNS label")),
		invalid(field.Invalid(spec, webhook, "must be a DNS label")),
		invalid(field.Invalid(spec, mutating, "must be a DNS label")),
		invalid(field.Forbidden(spec, "may not be set together with another")))
	add(tooLarge,
		answer(500, "", "etcdserver: request is too large"),
		answer(500, "", "rpc error: code = ResourceExhausted desc = trying to send message larger than max (3 vs. 2)"),
		invalid(field.TooLong(field.NewPath("metadata", "annotations"), "", 1)))
	add(verdict{class: errs.ErrMissing, remedy: "its namespace"}, apierrors.NewNotFound(corev1.Resource("namespaces"), "team"))
	add(verdict{class: errs.ErrTerminating}, answer(403, "Forbidden", "being terminated", terminating))
	add(verdict{transient: true, race: true, remedy: "another writer"}, apierrors.NewAlreadyExists(corev1.Resource("secrets"), "x"))
	return all
}

func TestAnErrorIsClassifiedByTheServersWordsAlone(t *testing.T) {
	t.Parallel()
	for err, want := range samples() {
		want.check(t, err)
	}
	assert.False(t, errs.IsDenial(nil))
}

func masking(value string) func(string) string {
	return strings.NewReplacer(value, "***").Replace
}

func TestRedactingAnyWordKeepsTheClass(t *testing.T) {
	t.Parallel()
	for err, want := range samples() {
		for _, word := range regexp.MustCompile(`\w{4,}`).FindAllString(fmt.Sprint(err, errs.StatusOf(err).Reason, " namespaces"), -1) {
			redacted := errs.Redact(err, masking(word))
			want.check(t, redacted)
			assert.NotContains(t, redacted.Error(), word)
			assert.ErrorIs(t, redacted, err)
			assert.Equal(t, apierrors.ReasonForError(err), apierrors.ReasonForError(redacted))
			assert.Equal(t, errors.Is(err, context.DeadlineExceeded), errors.Is(redacted, context.DeadlineExceeded))
			for _, target := range []any{new(net.Error), new(*url.Error), new(apierrors.APIStatus), new(*apierrors.StatusError)} {
				assert.Equal(t, errors.As(err, target), errors.As(redacted, target), "%T: %v", target, redacted)
			}
		}
	}
}

func TestARedactedValueIsInNoPartOfTheStatus(t *testing.T) {
	t.Parallel()
	const value = "hunter2"
	original := answer(403, "not "+value, `admission webhook "a" denied the request: `+value, metav1.StatusCause{Message: value, Field: value})
	original.ErrStatus.Details.Name = value
	redacted := errs.Redact(fmt.Errorf("sending %s: %w", value, original), masking(value))

	var concrete *apierrors.StatusError
	var status apierrors.APIStatus
	require.ErrorAs(t, redacted, &concrete)
	require.ErrorAs(t, redacted, &status)
	shown := fmt.Sprintf("%v %#[1]v %v %v %+v", redacted, errors.Unwrap(redacted), concrete.ErrStatus.String(), status.Status())
	assert.NotContains(t, shown, value)
	assert.True(t, apierrors.IsForbidden(redacted))
	assert.Equal(t, value, original.ErrStatus.Details.Causes[0].Message, "the original is not changed")
}

func TestOnlyARefusalByValidationOutsideTheStatusIsAboutTheBody(t *testing.T) {
	refusal := func(paths ...*field.Path) *apierrors.StatusError {
		var causes field.ErrorList
		for _, path := range paths {
			causes = append(causes, field.Invalid(path, "x", "no"))
		}
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, "x", causes)
	}
	spec := field.NewPath("spec", "template")
	assert.True(t, errs.RefusesChange(refusal(spec, field.NewPath("statusPage"), nil)))

	denial := refusal(spec)
	denial.ErrStatus.Message = `admission webhook "a.example.com" denied the request: spec.template`
	for name, err := range map[string]error{
		"no cause":   refusal(),
		"the status": refusal(spec, field.NewPath("status", "phase")),
		"a policy":   denial,
		"no 422":     apierrors.NewBadRequest("spec.template"),
	} {
		assert.False(t, errs.RefusesChange(err), name)
	}
}

func TestOnlyAFailureToConvertBlamesAnotherVersion(t *testing.T) {
	const undeclared = ".spec.mode: field not declared in schema"
	for message, blames := range map[string]bool{
		"request to convert CR to an invalid group/version: example.com/v1alpha1": true,
		undeclared: true,
		"errors:\n  " + undeclared + "\n  " + undeclared: true,
		"failed to prune fields: failed add back owned items: failed to convert merged object at version example.com/v1alpha1: " + undeclared: true,
		"failed to create typed patch object (ns/x; example.com/v1, Kind=Thing): " + undeclared:                                               false,
		"failed to create typed live object (ns/x; example.com/v1, Kind=Thing): " + undeclared:                                                false,
		`conversion webhook for example.com/v1, Kind=Thing failed: Post "https://127.0.0.1/": EOF`:                                            false,
		`admission webhook "a.example.com" denied the request: ` + undeclared:                                                                 false,
	} {
		assert.Equal(t, blames, errs.BlamesOtherVersion(answer(500, "", message)), message)
	}
}

func TestEachWordingOfFieldsThatExcludeEachOtherIsKnown(t *testing.T) {
	for message, excludes := range map[string]bool{
		"Forbidden: may not specify more than 1 volume type":                 true,
		"Forbidden: may not be specified when strategy `type` is 'Recreate'": true,
		"Forbidden: may only be specified when `type` is \"Localhost\"":      true,
		"Invalid value: \"1\": must be less than or equal to cpu limit":      false,
	} {
		assert.Equal(t, excludes, errs.IsExclusion(metav1.StatusCause{Message: message}), message)
	}
}
