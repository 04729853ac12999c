package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func TestTheReasonOfAResultWithoutAnErrorIsItsOperation(t *testing.T) {
	for operation, reason := range map[ensure.Operation]string{
		ensure.Unchanged: "Unchanged", ensure.Created: "Created", ensure.Patched: "Patched", ensure.Recreated: "Recreated",
		ensure.Deleted: "Deleted", ensure.Skipped: "Skipped", ensure.Failed: "Failed", "": "Unknown", "not a word": "Unknown",
	} {
		assert.Equal(t, reason, ensure.Result{Operation: operation}.Reason())
	}
}

func TestTheReasonOfAnErrorIsItsFirstClass(t *testing.T) {
	classes := []struct {
		reason string
		err    error
	}{
		{"Denied", access.ErrDenied}, {"Invalid", ensure.ErrInvalid}, {"Immutable", ensure.ErrImmutable}, {"NotOwned", ensure.ErrNotOwned},
		{"Terminating", ensure.ErrTerminating}, {"Missing", ensure.ErrMissing}, {"TooLarge", ensure.ErrTooLarge},
		{"Contested", ensure.ErrContested}, {"Transient", context.DeadlineExceeded}, {"Failed", errors.New("other")},
	}
	for i, first := range classes {
		for _, later := range classes[i:] {
			both := fmt.Errorf("%w, and %w", later.err, first.err)
			assert.Equal(t, first.reason, ensure.Result{Operation: ensure.Failed, Err: both}.Reason(), both)
		}
	}
	assert.Equal(t, "NotOwned", ensure.Result{Operation: ensure.Skipped, Err: ensure.ErrNotOwned}.Reason())
	assert.Equal(t, "Skipped", ensure.Result{Operation: ensure.Skipped, Err: errors.New("postponed")}.Reason())
}

func TestAWebhookDoesNotChooseTheReason(t *testing.T) {
	w := newWorld(t)
	answers := map[string]struct {
		status metav1.Status
		reason string
	}{
		"prose":     {metav1.Status{Code: http.StatusForbidden, Reason: "not on a Friday!"}, "AdmissionDenied"},
		"not-found": {metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}, "AdmissionDenied"},
		"invalid":   {metav1.Status{Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid}, "AdmissionDenied"},
		"broken":    {metav1.Status{Code: http.StatusServiceUnavailable, Reason: "NotOwned"}, "Transient"},
	}
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object == nil {
			return nil
		}
		return &apierrors.StatusError{ErrStatus: answers[r.Object.GetName()].status}
	})

	for name, answer := range answers {
		result, _ := w.rbac.EnsureRole(w.ctx, role(w.ns, name))
		assert.Equal(t, answer.reason, result.Reason(), result.String())
	}
}

func TestAMissingPermissionHasTheReasonForbidden(t *testing.T) {
	w := newWorld(t)

	result, _ := newEnsurer(w.connect(w.operator(), nil)).EnsureRole(w.ctx, role(w.ns, "reader"))

	assert.Equal(t, "Forbidden", result.Reason(), result.String())
}
