package ensure

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
)

// withheld says what of a member must wait, since it would grant a stranger's rules, or grant to a stranger: the role
// or ServiceAccount of that name is a member too, and is not as the Set wants it.
func (r *syncRun) withheld(ctx context.Context, c *call) *plan.Withheld {
	namespace := c.key.Namespace
	if secret, ok := c.desired.(*corev1.Secret); ok && secret.Type == corev1.SecretTypeServiceAccountToken {
		account := client.ObjectKey{Namespace: namespace, Name: secret.Annotations[corev1.ServiceAccountNameKey]}
		return withheldFor(r.whyUnusable(ctx, kinds.ServiceAccount.KeyOf(account)), "it is not written")
	}
	if !c.kind.IsBinding() {
		return nil
	}
	desired := c.kind.Read(c.desired)
	if cause := r.whyUnusable(ctx, kinds.RoleOf(desired.RoleRef, namespace)); cause != nil {
		return withheldFor(cause, "it is not created, and gets no new subjects,")
	}
	var withheld *plan.Withheld
	for _, s := range desired.Subjects {
		id := subject.In(namespace).ID(s)
		if id.Kind != rbacv1.ServiceAccountKind {
			continue
		}
		cause := r.whyUnusable(ctx, kinds.ServiceAccount.KeyOf(client.ObjectKey{Namespace: id.Namespace, Name: id.Name}))
		if cause == nil {
			continue
		}
		if withheld == nil {
			withheld = withheldFor(cause, "a subject is left out")
			withheld.Subjects = sets.New[subject.ID]()
		}
		withheld.Subjects.Insert(id)
		withheld.Skip = withheld.Skip && cause.Operation == Skipped
	}
	return withheld
}

func withheldFor(cause *Result, consequence string) *plan.Withheld {
	if cause == nil {
		return nil
	}
	err := errs.Errorf(nil, "%s until %s can be ensured: %w", consequence, object.Name(cause.Kind, cause.Key), cause.Err)
	return &plan.Withheld{Err: err, Skip: cause.Operation == Skipped}
}

// isWithheld reports whether err only says that the call waits for another member.
func isWithheld(c *call, err error) bool {
	request, ok := c.request.(*plan.Ensure)
	return ok && request.Withheld != nil && errors.Is(err, request.Withheld.Err)
}

// whyUnusable returns the Result of the member with this key if nothing may rely on it, and otherwise nil.
func (r *syncRun) whyUnusable(ctx context.Context, key kinds.Key) *Result {
	cause, known := r.unusable[key]
	if m := r.byKey[key]; !known && m != nil && m.keep {
		cause = r.checkKept(ctx, m)
		r.noteUsable(key, cause)
	}
	return cause
}

// checkKept finds out whether the object that a kept member names is a stranger's. Keeping it does not make it the Set's.
func (r *syncRun) checkKept(ctx context.Context, m *member) *Result {
	c := &m.call
	outcome := writer.Outcome{Err: m.err}
	if m.err == nil {
		outcome = r.core.write(ctx, c, &plan.Kept{Target: r.core.target(c), Foreign: foreignPolicyOf(c.opts)})
	}
	if outcome.Err == nil {
		return nil
	}
	result := c.result(&outcome)
	return &result
}

func (r *syncRun) noteUsable(key kinds.Key, cause *Result) {
	if r.unusable == nil {
		r.unusable = map[kinds.Key]*Result{}
	}
	r.unusable[key] = cause
}
