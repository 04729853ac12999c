package access

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
)

// Check asks the server whether the user of c has p. If not, the error is [ErrDenied], and lists all that is missing as
// [Permissions.String] does. Call it before the manager starts, with the manager's client: that waits for a cache which
// lacks a permission, and names only one at a time.
//
// If an authorizer fails on a permission in p, and no other allows it, the error is not ErrDenied.
//
// It sends a SelfSubjectAccessReview for each verb and resource, 16 at once, which every user may.
//
// It does not cover admission, quotas or later changes. It does not know that "escalate" or "bind" can stand in for a rule: check
// those in place of [Granted].
func Check(ctx context.Context, c client.Client, p Permissions) error {
	if c == nil {
		return errNilClient
	}
	server := kube.New(c, "")
	in := inquiry{review: func(ctx context.Context, q question) (authorizationv1.SubjectAccessReviewStatus, error) {
		var review authorizationv1.SelfSubjectAccessReview
		review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = q.attributes()
		err := server.Review(ctx, &review)
		return review.Status, err
	}}
	missing, err := in.lacks(ctx, p)
	switch {
	case err != nil:
		return fmt.Errorf("cannot check the operator's permissions: %w", err)
	case !missing.Empty():
		return errs.Errorf(ErrDenied, "the operator lacks permissions: add these rules to its roles\n%s", strings.TrimSpace(missing.String()))
	}
	return nil
}

var errNilClient = errs.Errorf(errs.ErrInvalid, "the client is nil: pass the manager's")
