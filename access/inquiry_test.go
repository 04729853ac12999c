package access_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/access"
)

// failingOn adds an evaluationError to the server's answers to some questions, allowed or not. A question goes by the
// name of its object if it is about one pod, and by its verb otherwise.
func failingOn(c client.WithWatch, questions ...string) client.Client {
	spoil := func(asked *authorizationv1.ResourceAttributes, status *authorizationv1.SubjectAccessReviewStatus) {
		question := asked.Verb
		if asked.Resource == "pods" && asked.Name != "rbackit:any-name" {
			question = asked.Name
		}
		if slices.Contains(questions, question) {
			status.EvaluationError = "the webhook is down"
		}
	}
	return interceptor.NewClient(c, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			err := c.Create(ctx, obj, opts...)
			switch review := obj.(type) {
			case *authorizationv1.SubjectAccessReview:
				spoil(review.Spec.ResourceAttributes, &review.Status)
			case *authorizationv1.SelfSubjectAccessReview:
				spoil(review.Spec.ResourceAttributes, &review.Status)
			}
			return err
		},
	})
}

func subsets(all ...string) [][]string {
	result := [][]string{nil}
	for _, item := range all {
		for _, subset := range result {
			result = append(result, append(slices.Clone(subset), item))
		}
	}
	return result
}

// expectVerdict checks err for a user to whom a yes to any of the deciding questions might have given what is asked for.
// With no such question, the user has it.
func (w *world) expectVerdict(err error, deciding, failing []string) {
	w.Helper()
	switch {
	case len(deciding) == 0:
		assert.NoError(w, err, "failing on %q", failing)
	case slices.ContainsFunc(deciding, func(question string) bool { return slices.Contains(failing, question) }):
		assert.ErrorContains(w, err, "the webhook is down", "failing on %q", failing)
		assert.NotErrorIs(w, err, access.ErrDenied, "failing on %q", failing)
	default:
		assert.ErrorIs(w, err, access.ErrDenied, "failing on %q", failing)
	}
}

func TestAnAuthorizersFailureCountsOnlyIfTheAnswerDependsOnIt(t *testing.T) {
	t.Parallel()
	named, every := rule("get", "pods", "a", "b"), rule("get", "pods")
	for name, c := range map[string]struct {
		held, wanted rbacv1.PolicyRule
		// check and grant are the deciding questions of Check and of CheckGrant.
		check, grant []string
	}{
		"everything":       {held: ruleIn("*", "*", "*"), wanted: named},
		"every pod":        {held: every, wanted: named},
		"each name":        {held: named, wanted: named},
		"one name of two":  {held: rule("get", "pods", "a"), wanted: named, check: []string{"b"}, grant: []string{"b", "escalate"}},
		"names, not all":   {held: named, wanted: every, check: []string{"get"}, grant: []string{"get", "escalate"}},
		"nothing of use":   {held: rule("get", "nodes"), wanted: named, check: []string{"a", "b"}, grant: []string{"a", "b", "escalate"}},
		"only to escalate": {held: ruleIn(rbacv1.GroupName, "escalate", "roles"), wanted: named, check: []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			user := w.userWith(access.In(w.ns, c.held))
			asUser := w.connect(server.ConfigAs(user.Username))
			for _, failing := range subsets("escalate", "*", "get", "a", "b") {
				w.expectVerdict(access.Check(w.ctx, failingOn(asUser, failing...), access.In(w.ns, c.wanted)), c.check, failing)
				w.expectVerdict(access.CheckGrant(w.ctx, failingOn(server.admin, failing...), user, role(w.ns, "new", c.wanted)), c.grant, failing)
			}
		})
	}
}

func TestNoKindOfDenialRestsOnAnUnansweredQuestion(t *testing.T) {
	w := newWorld(t)
	user := w.userWith(access.In(w.ns, rule("get", "nodes")))
	w.create(role(w.ns, "held", rule("get", "nodes")), role(w.ns, "foreign", rule("get", "secrets")))
	names := make([]string, 2001)
	for i := range names {
		names[i] = fmt.Sprint("name", i)
	}
	for _, c := range []struct {
		objects  []client.Object
		deciding []string
	}{
		{[]client.Object{binding(w.ns, "b", "Role", "held")}, nil},
		{[]client.Object{binding(w.ns, "b", "Role", "foreign")}, []string{"bind", "get"}},
		{[]client.Object{binding(w.ns, "b", "Role", "absent")}, []string{"bind"}},
		{[]client.Object{binding(w.ns, "b", "Role", "held"), role(w.ns, "new", rule("get", "secrets"))}, []string{"escalate", "get"}},
		{[]client.Object{role(w.ns, "too-many-questions", rule("get", "pods", names...))}, []string{"escalate", "get"}},
	} {
		for _, failing := range subsets("bind", "escalate", "get") {
			w.expectVerdict(access.CheckGrant(w.ctx, failingOn(server.admin, failing...), user, c.objects...), c.deciding, failing)
		}
	}
}

func TestTheErrorNamesThePermissionThatWentUnanswered(t *testing.T) {
	w := newWorld(t)
	c := failingOn(w.connect(server.ConfigAs("nobody")), "get")

	err := access.Check(w.ctx, c, access.In(w.ns, rule("get", "pods")))
	require.EqualError(t, err, "cannot check the operator's permissions: an authorizer failed when asked for get on pods in namespace "+w.ns+": the webhook is down")
}
