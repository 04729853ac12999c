package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

func TestAPanicSaysWhoseItWasAndWhere(t *testing.T) {
	const users = `^a function given to the call panicked.*: oops, in .*\(decide_test\.go:\d+\)`
	distrustful := targetOf("me")
	distrustful.Trust = func(ownership.Ref, client.Object) bool { panic("oops") }
	configMap := kinds.ConfigMap.Blank(distrustful.Key)

	for name, test := range map[string]struct {
		request Request
		live    client.Object
		want    string
	}{
		"a Trust policy": {&Ensure{Target: distrustful, Desired: configMap}, nil, users},
		"a merge function": {
			&Ensure{Target: Target{Kind: kinds.ConfigMap}, Desired: configMap, MergeWith: func(_, _ client.Object) error { panic("oops") }},
			configMap, users,
		},
		"a filter of subjects": {
			&RemoveSubjects{Target: Target{Kind: kinds.RoleBinding}, Unwanted: func(rbacv1.Subject) bool { panic("oops") }},
			&rbacv1.RoleBinding{Subjects: []rbacv1.Subject{{Kind: "User", Name: "alice"}}}, users,
		},
		"the planner": {&Ensure{Desired: configMap}, nil, `^rbackit panicked.*\(ensure\.go:\d+\): report this as a bug$`},
	} {
		t.Run(name, func(t *testing.T) {
			d := Decide(test.request, test.live)
			assert.Equal(t, None, d.Op)
			assert.Regexp(t, test.want, d.Err)
		})
	}
}
