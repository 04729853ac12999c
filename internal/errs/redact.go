package errs

import (
	"errors"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Redact passes the text of err, and of the status in it, through mask. errors.Is, errors.As and this package classify
// the result as they do err, whatever mask takes out. If it takes out nothing, the result is err.
func Redact(err error, mask func(string) string) error {
	r := redacted{text: mask(err.Error()), original: func() error { return err }}
	status := StatusOf(err)
	masked := maskStatus(status, mask, IsDenial(err))
	switch {
	case r.text == err.Error() && reflect.DeepEqual(masked, status):
		return err
	case errors.As(err, new(apierrors.APIStatus)):
		return &redactedStatus{redacted: r, masked: &apierrors.StatusError{ErrStatus: masked}}
	}
	return &r
}

// redacted has no Unwrap, since loggers walk the chain and print each link.
type redacted struct {
	text string
	// original is a function, so that no formatting verb or reflecting logger can reach the error.
	original func() error
}

func (r *redacted) Error() string        { return r.text }
func (r *redacted) Is(target error) bool { return errors.Is(r.original(), target) }
func (r *redacted) As(target any) bool   { return errors.As(r.original(), target) }

// redactedStatus is a redacted answer of the API server.
type redactedStatus struct {
	redacted redacted
	masked   *apierrors.StatusError
}

func (r *redactedStatus) original() error       { return r.redacted.original() }
func (r *redactedStatus) Error() string         { return r.redacted.text }
func (r *redactedStatus) Status() metav1.Status { return r.masked.ErrStatus }
func (r *redactedStatus) Is(target error) bool  { return r.redacted.Is(target) }

// As hands out the masked status in place of the original one.
func (r *redactedStatus) As(target any) bool {
	return errors.As(r.masked, target) || r.redacted.As(target)
}

// standardReasons are those that the functions of apierrors go by.
var standardReasons = []metav1.StatusReason{
	metav1.StatusReasonUnauthorized, metav1.StatusReasonForbidden, metav1.StatusReasonNotFound, metav1.StatusReasonAlreadyExists,
	metav1.StatusReasonConflict, metav1.StatusReasonGone, metav1.StatusReasonInvalid, metav1.StatusReasonServerTimeout,
	metav1.StatusReasonStoreReadError, metav1.StatusReasonTimeout, metav1.StatusReasonTooManyRequests, metav1.StatusReasonBadRequest,
	metav1.StatusReasonMethodNotAllowed, metav1.StatusReasonNotAcceptable, metav1.StatusReasonRequestEntityTooLarge,
	metav1.StatusReasonUnsupportedMediaType, metav1.StatusReasonInternalError, metav1.StatusReasonExpired,
	metav1.StatusReasonServiceUnavailable,
}

// maskStatus returns a masked copy. The server quotes values in messages only, but a webhook fills in the whole status:
// some put their explanation in the reason.
func maskStatus(status metav1.Status, mask func(string) string, isDenial bool) metav1.Status {
	status = *status.DeepCopy()
	status.Message = mask(status.Message)
	if !slices.Contains(standardReasons, status.Reason) {
		status.Reason = metav1.StatusReason(mask(string(status.Reason)))
	}
	details := status.Details
	if details == nil {
		return status
	}
	if isDenial {
		details.Name, details.Group, details.Kind = mask(details.Name), mask(details.Group), mask(details.Kind)
	}
	for i := range details.Causes {
		cause := &details.Causes[i]
		cause.Message = mask(cause.Message)
		if isDenial {
			cause.Field = mask(cause.Field)
		}
	}
	return status
}

// MayQuoteObject reports whether admission or validation, which see the whole object, may have had a say in the words of err.
func MayQuoteObject(err error) bool {
	return IsDenial(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)
}
