package writer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// memberAtRest is a member of a Set that is stored as it is wanted.
type memberAtRest struct {
	request plan.Ensure
	listed  client.Object
}

// membersAtRest returns the members that internal/benchmarks has in its Sets.
func membersAtRest(tb testing.TB) []*memberAtRest {
	meta := metav1.ObjectMeta{Namespace: "pipelines", Name: "pipeline-0001", Labels: map[string]string{
		"app.kubernetes.io/name": "pipeline", "app.kubernetes.io/instance": "pipeline-0001", "app.kubernetes.io/component": "runner",
		"app.kubernetes.io/part-of": "pipelines", "app.kubernetes.io/managed-by": "operator",
	}}
	owner := ownership.Ref{Group: "example.com", Kind: "Pipeline", Namespace: meta.Namespace, Name: "nightly", UID: "0b5a1c7e-3f0e-4d57-9a53-6c1f6f1d2e44"}
	holder := plan.NewHolder("operator", owner, "")
	holder.Version, holder.Scope, holder.ScopeHash, holder.ChecksUID = "v1", "default", claim.Hash("default"), true

	var members []*memberAtRest
	for _, desired := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: meta},
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps", "pods"}, Verbs: []string{"get", "list", "watch"}},
			{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"create", "delete", "get"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: meta.Name}},
		},
	} {
		k, _ := kinds.BuiltInOf(desired)
		target := plan.Target{Kind: k, Key: client.ObjectKeyFromObject(desired), Holder: holder, RecordKey: holder.RecordKey}
		m := &memberAtRest{request: plan.Ensure{Target: target, Desired: desired, Prune: plan.Prune{Stale: true}}}
		created := plan.Decide(&m.request, nil)
		require.NoError(tb, created.Err)
		m.listed = created.Next.DeepCopyObject().(client.Object)
		members = append(members, m)
	}
	return members
}

func (m *memberAtRest) do(tb testing.TB, w *writer.Writer) writer.Outcome {
	target := &m.request.Target
	return w.Do(tb.Context(), &writer.Job{Kind: target.Kind, Key: target.Key, Request: &m.request, Listed: m.listed})
}

// It is not parallel, since allocations are counted for the whole process.
func TestAMemberAtRestAllocatesNothing(t *testing.T) {
	w := writer.New(nil) // any request would panic
	for _, m := range membersAtRest(t) {
		require.Equal(t, writer.Outcome{Stored: m.listed}, m.do(t, w))
		assert.Zero(t, testing.AllocsPerRun(100, func() { m.do(t, w) }), "%T", m.listed)
	}
}

func BenchmarkAMemberAtRest(b *testing.B) {
	w := writer.New(nil)
	for _, m := range membersAtRest(b) {
		b.Run(m.request.Target.Kind.GVK.Kind, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				m.do(b, w)
			}
		})
	}
}
