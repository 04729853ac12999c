package merge_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/merge"
)

func series[T any](n int, entry func(name string) T) (inOrder, reversed []T) {
	for i := range n {
		inOrder = append(inOrder, entry(fmt.Sprint(i)))
	}
	reversed = slices.Clone(inOrder)
	slices.Reverse(reversed)
	return inOrder, reversed
}

func user(name string) rbacv1.Subject { return rbacv1.Subject{Kind: "User", Name: name} }

func TestNothingToChangeAllocatesNothingInAnyOrder(t *testing.T) {
	for _, n := range []int{3, 100, 17000} {
		subjects, otherOrder := series(n, user)
		strangers, _ := series(n, func(name string) rbacv1.Subject { return user("x" + name) })
		rules, reversedRules := series(n, func(name string) rbacv1.PolicyRule {
			return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{name}, Verbs: []string{"get"}}
		})
		pulls, reversedPulls := series(n, func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} })
		refs, reversedRefs := series(n, func(name string) corev1.ObjectReference { return corev1.ObjectReference{Name: name} })
		labels, pod := map[string]string{"a": "1"}, corev1.PodSpec{ImagePullSecrets: pulls}
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			merge.Labels(labels, labels)
			merge.Subjects(subjects, otherOrder, "")
			merge.WithoutSubjects(subjects, strangers, "")
			merge.Rules(rules, reversedRules)
			merge.SameRules(rules, reversedRules)
			merge.PullSecrets(pulls, reversedPulls)
			merge.SecretRefs(refs, reversedRefs)
			_, _ = merge.Pod(pod, "", merge.PodExtras{})
		}), n)
	}
}

func TestListsBeyondAnyThatAServerStoresStillMerge(t *testing.T) {
	t.Parallel()
	all, reversed := series(100_000, user)
	merged, _ := merge.Subjects(all[:60_000], reversed, "")
	assert.True(t, slices.Equal(slices.Concat(all[:60_000], reversed[:40_000]), merged))
}

func TestNamedRuleNeverGrantsEveryObject(t *testing.T) {
	t.Parallel()
	base := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: []string{"old"}}
	assert.Empty(t, merge.NamedRule(base))
	assert.Empty(t, merge.NamedRule(base, ""))

	names := []string{"b", "", "a", "b"}
	named := merge.NamedRule(base, names...)
	assert.Equal(t, []string{"a", "b"}, named[0].ResourceNames)
	named[0].Verbs[0] = "scribbled"
	assert.Equal(t, []string{"b", "", "a", "b"}, names)
	assert.Equal(t, []string{"get"}, base.Verbs)
}
