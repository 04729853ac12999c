package errs

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Resource is what the meaning of an error depends on, of the kind that the request was about.
type Resource struct {
	// BuiltIn says that every API server serves the kind.
	BuiltIn bool
	Binding bool
}

// IsStray404 reports a 404 that is not the API server's, such as a proxy's. Taken for absence, it would pass for a
// revocation. Another kind may really be answered so, once its CRD is gone.
func (r Resource) IsStray404(err error) bool {
	return r.BuiltIn && apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) && !IsDenial(err)
}

// Explain adds the class, the cause and the way out to an error of the client.
func (r Resource) Explain(err error) error {
	if errors.As(err, new(*worded)) {
		return err
	}
	switch status := StatusOf(err); {
	case IsDenial(err) && IsTransient(err):
		return Errorf(nil, "%w: try again", err)
	case IsDenial(err):
		return Errorf(nil, "%w: comply with that policy, or have it lifted", err)
	case r.IsStray404(err):
		return Errorf(nil, "%w: this 404 is not the API server's, so check what stands in front of it", err)
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return Errorf(ErrTerminating, "its namespace is being deleted (%w): wait until that is done", err)
	case terminatingCRD.MatchString(status.Message):
		return Errorf(ErrTerminating, "its CRD is being deleted (%w): wait until that is done, and install the CRD again", err)
	case IsOverQuota(err):
		return Errorf(nil, "%w: use less of that quota, or have it raised", err)
	case apierrors.IsNotFound(err) && status.Details != nil && status.Details.Kind == "namespaces":
		return Errorf(ErrMissing, "its namespace does not exist (%w): create that first", err)
	case apierrors.IsNotFound(err) && r.Binding:
		return Errorf(ErrMissing, "the role in its roleRef does not exist (%w): create the role first, or let the operator bind it", err)
	case isTooLarge(err):
		return Errorf(ErrTooLarge, "it is too large to store (%w): split it over several objects", err)
	case apierrors.IsForbidden(err) && !IsTransient(err):
		return Errorf(nil, "%w: %s", err, r.remedyForForbidden(status.Message))
	case apierrors.IsInvalid(err) && hasCause(status, isImmutableField):
		return Errorf(ErrImmutable, "%w: delete the object, so that it can be made anew", err)
	case apierrors.IsInvalid(err) && hasCause(status, isInStatus):
		return Errorf(ErrInvalid, "%w: want what goes with the stored status, or bring that up to date first", err)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || isMisfit(err):
		return Errorf(ErrInvalid, "%w: correct the desired object", err)
	case IsRace(err):
		return Errorf(nil, "%w: another writer keeps changing it, so try again later, or allow more attempts with ensure.Retry", err)
	case IsTransient(err):
		return Errorf(nil, "%w: try again", err)
	}
	return err
}

func (r Resource) remedyForForbidden(message string) string {
	switch {
	case escalates.MatchString(message) && r.Binding:
		return `give the operator those rules, or the verb "bind" on the role`
	case escalates.MatchString(message):
		return `give the operator those rules, or the verb "escalate" on this role`
	case aggregates.MatchString(message):
		return `give the operator the verb "escalate" on this role`
	}
	return "give the operator that permission (rbackit's docs/permissions.md lists them), or lift the policy that refuses"
}
