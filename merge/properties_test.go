package merge_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/rbackit/rbackit/merge"
)

const namespace = "home"

func forSeeds(t *testing.T, test func(r *rand.Rand, seed string)) {
	t.Parallel()
	for seed := range uint64(400) {
		test(rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("seed ", seed))
	}
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

// listOf returns a list, short or long, with spare capacity that holds entries too.
func listOf[T any](r *rand.Rand, entry func(*rand.Rand) T) []T {
	list := make([]T, r.IntN(1+[]int{0, 3, 40}[r.IntN(3)])+2)
	for i := range list {
		list[i] = entry(r)
	}
	return list[:len(list)-2]
}

// dump shows all that a function could have written to.
func dump[T any](lists ...[]T) (text string) {
	for _, list := range lists {
		text += fmt.Sprintf("%#v", list[:cap(list)])
	}
	return text
}

func subject(r *rand.Rand) rbacv1.Subject {
	name := fmt.Sprint("n", r.IntN(8))
	switch r.IntN(4) {
	case 0:
		return rbacv1.Subject{Kind: "ServiceAccount", Name: name, Namespace: pick(r, "", namespace, "away")}
	case 1:
		return rbacv1.Subject{Kind: pick(r, "User", "Group"), Name: "system:serviceaccount:" + pick(r, namespace, "away") + ":" + name}
	}
	return rbacv1.Subject{Kind: pick(r, "User", "Group"), Name: name, Namespace: pick(r, "", "away"), APIGroup: pick(r, "", rbacv1.GroupName)}
}

// principal is who the authorizer takes s for.
func principal(s rbacv1.Subject) string {
	if s.Kind != "ServiceAccount" {
		return s.Kind + " " + s.Name
	}
	if s.Namespace == "" {
		s.Namespace = namespace
	}
	return "User system:serviceaccount:" + s.Namespace + ":" + s.Name
}

// checkAdditive holds a merge of lists against the plainest code that could do its job.
func checkAdditive[T any](t *testing.T, entry func(*rand.Rand) T, key func(T) string, merged func(live, desired []T) ([]T, bool)) {
	forSeeds(t, func(r *rand.Rand, seed string) {
		live, desired := listOf(r, entry), listOf(r, entry)
		want, before := slices.Clone(live), dump(live, desired)
		for _, item := range desired {
			if !slices.ContainsFunc(want, func(have T) bool { return key(have) == key(item) }) {
				want = append(want, item)
			}
		}
		got, changed := merged(live, desired)
		require.Equal(t, want, got, seed)
		require.Equal(t, len(want) > len(live), changed, seed)
		require.Equal(t, before, dump(live, desired), seed)
		again, changed := merged(got, desired)
		require.False(t, changed, seed)
		require.True(t, len(got) == 0 || &again[0] == &got[0], seed)
	})
}

func TestSubjectsAddsWhoIsMissingAndNothingElse(t *testing.T) {
	checkAdditive(t, subject, principal, func(live, desired []rbacv1.Subject) ([]rbacv1.Subject, bool) {
		return merge.Subjects(live, desired, namespace)
	})
}

func TestPullSecretsAddsMissingNamesAndNothingElse(t *testing.T) {
	entry := func(r *rand.Rand) corev1.LocalObjectReference {
		return corev1.LocalObjectReference{Name: fmt.Sprint(r.IntN(30))}
	}
	checkAdditive(t, entry, func(ref corev1.LocalObjectReference) string { return ref.Name }, merge.PullSecrets)
}

func TestSecretRefsAddsMissingNamesAndNothingElse(t *testing.T) {
	entry := func(r *rand.Rand) corev1.ObjectReference {
		return corev1.ObjectReference{Name: fmt.Sprint(r.IntN(30)), Kind: pick(r, "", "Secret")}
	}
	checkAdditive(t, entry, func(ref corev1.ObjectReference) string { return ref.Name }, merge.SecretRefs)
}

func TestWithoutSubjectsRemovesEverySpellingAndNothingElse(t *testing.T) {
	forSeeds(t, func(r *rand.Rand, seed string) {
		live, unwanted := listOf(r, subject), listOf(r, subject)
		before := dump(live, unwanted)
		want := slices.DeleteFunc(slices.Clone(live), func(s rbacv1.Subject) bool {
			listed := slices.ContainsFunc(unwanted, func(u rbacv1.Subject) bool { return principal(u) == principal(s) })
			require.Equal(t, listed, merge.ContainsSubject(unwanted, s, namespace), seed)
			return listed
		})
		got, changed := merge.WithoutSubjects(live, unwanted, namespace)
		require.True(t, slices.Equal(want, got), seed)
		require.Equal(t, len(want) < len(live), changed, seed)
		require.Equal(t, before, dump(live, unwanted), seed)
		_, changed = merge.WithoutSubjects(got, unwanted, namespace)
		require.False(t, changed, seed)
	})
}

func TestLabelsAndAnnotationsSetDesiredKeysAndKeepTheRest(t *testing.T) {
	forSeeds(t, func(r *rand.Rand, seed string) {
		random := func() (m map[string]string) {
			for range r.IntN(4) {
				if m == nil {
					m = map[string]string{}
				}
				m[pick(r, "a", "b", "c")] = pick(r, "", "1")
			}
			return m
		}
		live, desired, want := random(), random(), map[string]string{}
		before := fmt.Sprint(live, desired)
		maps.Copy(want, live)
		maps.Copy(want, desired)
		for _, merged := range []func(_, _ map[string]string) (map[string]string, bool){merge.Labels, merge.Annotations} {
			got, changed := merged(live, desired)
			require.True(t, maps.Equal(want, got), seed)
			require.Equal(t, !maps.Equal(want, live), changed, seed)
			_, again := merged(got, desired)
			require.False(t, again, seed)
			if changed {
				clear(got)
			}
			require.Equal(t, before, fmt.Sprint(live, desired), seed)
		}
	})
}

func rule(r *rand.Rand) rbacv1.PolicyRule {
	words := func(choices ...string) []string { return strings.Fields(pick(r, choices...)) }
	if r.IntN(8) == 0 {
		return rbacv1.PolicyRule{Verbs: words("get", "*"), NonResourceURLs: words("/a", "/a/*", "/a/b /c")}
	}
	return rbacv1.PolicyRule{
		APIGroups: words("a", "b", "a b"), Resources: words("pods", "pods/log", "pods jobs", "jobs", "*"),
		Verbs: words("get", "list", "get list", "list get", "*"), ResourceNames: words("", "", "x", "x y"),
	}
}

func covers(held, wanted []rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(held, wanted)
	return covered
}

func TestRulesGrantsBothListsAndNoMore(t *testing.T) {
	forSeeds(t, func(r *rand.Rand, seed string) {
		live, desired := listOf(r, rule), listOf(r, rule)
		before := dump(live, desired)
		got, changed := merge.Rules(live, desired)
		require.Equal(t, live, got[:len(live)], seed)
		require.True(t, covers(got, desired) && covers(slices.Concat(live, desired), got), seed)
		require.Equal(t, !covers(live, desired), changed, seed)
		require.Equal(t, len(got) > len(live), changed, seed)
		require.Equal(t, before, dump(live, desired), seed)
		_, changed = merge.Rules(got, desired)
		require.False(t, changed, seed)
	})
}

func TestSameRulesAgreesWithCoversBothWays(t *testing.T) {
	forSeeds(t, func(r *rand.Rand, seed string) {
		a := listOf(r, rule)
		var regrouped []rbacv1.PolicyRule
		for _, rule := range a {
			if r.IntN(2) == 0 {
				regrouped = append(regrouped, rule)
			} else {
				regrouped = append(regrouped, validation.BreakdownRule(rule)...)
			}
		}
		r.Shuffle(len(regrouped), func(i, j int) { regrouped[i], regrouped[j] = regrouped[j], regrouped[i] })
		require.True(t, merge.SameRules(a, regrouped), seed)

		for _, b := range [][]rbacv1.PolicyRule{listOf(r, rule), append(regrouped, rule(r)), regrouped[min(1, len(regrouped)):]} {
			before := dump(a, b)
			require.Equal(t, covers(a, b) && covers(b, a), merge.SameRules(a, b), seed)
			require.Equal(t, before, dump(a, b), seed)
		}
	})
}
