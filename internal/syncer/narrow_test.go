package syncer

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestARoleGainsRulesOnlyAfterItsUnwantedSubjectsHaveGone(t *testing.T) {
	r, wider, b := role("r"), role("r", "get", "list"), binding("b", "r", "kept", "dropped")
	aggregated := clusterRole("r").with(func(obj client.Object) {
		selectors := []metav1.LabelSelector{{MatchLabels: map[string]string{"a": "b"}}}
		obj.(*rbacv1.ClusterRole).Rules, obj.(*rbacv1.ClusterRole).AggregationRule = nil, &rbacv1.AggregationRule{ClusterRoleSelectors: selectors}
	})
	scenarios{
		"stale subjects go before, and new ones come after": {
			stored: items{r, b}, members: items{wider, binding("b", "r", "kept", "added")},
			want: rounds{"leave Role r: gains rules", "read RoleBinding b", "narrow RoleBinding b -dropped", "patch Role r", "patch RoleBinding b +added"},
			ends: results{"Role r": "Patched", "RoleBinding b": "Patched"},
		},
		"a binding that has only lost subjects is Patched": {
			stored: items{r, b}, members: items{wider, binding("b", "r", "kept")},
			want: rounds{"leave Role r: gains rules", "read RoleBinding b", "narrow RoleBinding b -dropped", "patch Role r"},
			ends: results{"RoleBinding b": "Patched"},
		},
		"they go though the binding is invalid": {
			stored: items{r, b}, members: items{wider, binding("b", "r", "kept", "")},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b", "narrow RoleBinding b -dropped", "patch Role r",
				"leave RoleBinding b: failed", "revoke RoleBinding b",
			},
		},
		"a ClusterRole has bindings of both kinds, anywhere": {
			stored:  items{clusterRole("r"), binding("far/b", "cluster:r", "dropped"), clusterBinding("b", "r", "dropped")},
			members: items{clusterRole("r", "*"), binding("far/b", "cluster:r"), clusterBinding("b", "r")},
			want: rounds{
				"leave ClusterRole r: gains rules", "read RoleBinding far/b, read ClusterRoleBinding b",
				"narrow RoleBinding far/b -dropped, narrow ClusterRoleBinding b -dropped", "patch ClusterRole r",
			},
		},
		"becoming aggregated is a gain": {
			stored:  items{clusterRole("r"), clusterBinding("b", "r", "dropped")},
			members: items{aggregated, clusterBinding("b", "r")},
			want:    rounds{"leave ClusterRole r: gains rules", "read ClusterRoleBinding b", "narrow ClusterRoleBinding b -dropped", "patch ClusterRole r"},
		},
		"an unwanted binding goes before, and those of other roles in their turn": {
			stored: items{r, b, binding("other", "view", "alice")}, members: items{wider},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b, read RoleBinding other", "delete RoleBinding b", "patch Role r", "delete RoleBinding other",
			},
			ends: results{"RoleBinding b": "Deleted"},
		},
		"a renamed binding keeps its wanted subjects until its successor is there": {
			stored: items{r, b}, members: items{wider, binding("new", "r", "kept")},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b, read RoleBinding new", "narrow RoleBinding b -dropped", "patch Role r",
				"create RoleBinding new +kept", "delete RoleBinding b",
			},
		},
		"and for longer if that fails for the moment": {
			stored: items{r, b}, members: items{wider, binding("new", "r", "kept")},
			fails: failures{"create RoleBinding new": busy()},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b, read RoleBinding new", "narrow RoleBinding b -dropped", "patch Role r",
				"create RoleBinding new: failed", "postpone RoleBinding b",
			},
		},
		"a ClusterRoleBinding succeeds a binding in any namespace": {
			stored:  items{clusterRole("r"), binding("b", "cluster:r", "kept")},
			members: items{clusterRole("r", "*"), clusterBinding("new", "r", "kept")},
			want: rounds{
				"leave ClusterRole r: gains rules", "read RoleBinding b, read ClusterRoleBinding new", "narrow RoleBinding b", "patch ClusterRole r",
				"create ClusterRoleBinding new +kept", "delete RoleBinding b",
			},
		},
		"a binding in another namespace is no successor": {
			stored:  items{clusterRole("r"), binding("b", "cluster:r", "alice")},
			members: items{clusterRole("r", "*"), binding("far/b", "cluster:r", "alice")},
			want: rounds{
				"leave ClusterRole r: gains rules", "read RoleBinding b, read RoleBinding far/b", "delete RoleBinding b", "patch ClusterRole r",
				"create RoleBinding far/b +alice",
			},
		},
		"an adopted binding has no claim under which it could lose only some": {
			stored: items{r, b.controlled()}, members: items{wider, binding("new", "r", "kept")},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b, read RoleBinding new", "delete RoleBinding b", "patch Role r", "create RoleBinding new +kept",
			},
		},
		"a binding with MetadataOnly is no successor": {
			stored: items{r, b}, members: items{wider, binding("new", "r", "kept").metadataOnly()},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b, read RoleBinding new", "delete RoleBinding b", "patch Role r", "leave RoleBinding new: skipped",
			},
		},
		"the operator's own binding loses the others, and goes last": {
			stored: items{r, binding("b", "r", "operator", "dropped"), secret("s")}, members: items{wider},
			want: rounds{
				"leave Role r: gains rules", "read RoleBinding b", "identify operator", "narrow RoleBinding b -dropped", "patch Role r",
				"delete Secret s", "delete RoleBinding b",
			},
		},
		"a kept binding is wanted as it is": {
			stored: items{r, b}, members: items{wider, b.kept()},
			want: rounds{"leave Role r: gains rules", "patch Role r"},
		},
		"a role that is new, or only loses rules, does not wait": {
			stored:  items{wider, b, binding("of-new", "new", "dropped")},
			members: items{r, role("new"), binding("b", "r", "kept")},
			want:    rounds{"patch Role r, create Role new", "patch RoleBinding b -dropped", "delete RoleBinding of-new"},
		},
		"nor does one in a Set that can have no bindings": {
			stored: items{r}, members: items{wider},
			arrange: func(s *State) { s.mayHoldBindings = false },
			want:    rounds{"patch Role r"},
		},
		"nor one in a dry run": {
			stored: items{r, b}, members: items{wider}, dryRun: true,
			want: rounds{"patch Role r", "delete RoleBinding b"},
		},
	}.check(t)
}

func TestWhatIsDeniedGoesBeforeItsRoleGainsRules(t *testing.T) {
	a, r, wider, b := account("a"), role("r"), role("r", "get", "list"), binding("b", "r", "sa:a", "alice")
	scenarios{
		"a binding that is denied for the new rules": {
			stored: items{r, b}, members: items{wider, b}, policy: denyingBindingsOf("list"),
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding b", "judge RoleBinding b: denied",
				"read RoleBinding b", "delete RoleBinding b", "patch Role r",
			},
			ends: results{"Role r": "Patched", "RoleBinding b": "Failed: not allowed", "denied RoleBinding b": "Deleted"},
		},
		"it is no successor to an unwanted one": {
			stored: items{r, b, binding("old", "r", "alice")}, members: items{wider, b}, policy: denying("RoleBinding b"),
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding old, read RoleBinding b", "judge RoleBinding b: denied",
				"read RoleBinding b", "delete RoleBinding b, delete RoleBinding old", "patch Role r",
			},
		},
		"if it can no longer be read, the role waits": {
			stored: items{r, b}, members: items{wider, b}, policy: denying("RoleBinding b"),
			after: map[string]func(*world){"judge RoleBinding b: denied": func(w *world) { w.sc.fails = failures{"read RoleBinding b": forbidden()} }},
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding b", "judge RoleBinding b: denied",
				"read RoleBinding b: failed", "refuse Role r", "leave RoleBinding b: failed", "revoke RoleBinding b: failed",
			},
		},
		"a kept one": {
			stored: items{r, b}, members: items{wider, b.kept()}, policy: denyingBindingsOf("list"),
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding b", "keep RoleBinding b", "read RoleBinding b",
				"judge stored RoleBinding b: denied", "read RoleBinding b", "delete RoleBinding b", "patch Role r",
			},
		},
		"a refused one": {
			stored: items{r, b}, members: items{wider, b.misplaced()}, policy: denying("RoleBinding b"),
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding b", "leave RoleBinding b: failed", "revoke RoleBinding b",
				"judge stored RoleBinding b: denied", "read RoleBinding b", "delete RoleBinding b", "patch Role r",
			},
		},
		"an account": {
			stored: items{a, r, b}, members: items{a, wider, b}, policy: denying("ServiceAccount a"),
			want: rounds{
				"leave ServiceAccount a: denied, leave Role r: gains rules", "judge Role r", "read RoleBinding b", "judge RoleBinding b",
				"narrow RoleBinding b -a", "patch Role r",
			},
		},
		"an account in a kept binding": {
			stored: items{a, r, b}, members: items{a, wider, b.kept()}, policy: denying("ServiceAccount a"),
			want: rounds{
				"leave ServiceAccount a: denied, leave Role r: gains rules", "judge Role r", "read RoleBinding b", "keep RoleBinding b",
				"read RoleBinding b", "judge stored RoleBinding b", "unbind RoleBinding b -a", "patch Role r",
			},
		},
		"if that cannot lose it, the role waits": {
			stored: items{a, r, b}, members: items{a, wider, b.kept()}, policy: denying("ServiceAccount a"),
			fails: failures{"unbind RoleBinding b": forbidden()},
			want: rounds{
				"leave ServiceAccount a: denied, leave Role r: gains rules", "judge Role r", "read RoleBinding b", "keep RoleBinding b",
				"read RoleBinding b", "judge stored RoleBinding b", "unbind RoleBinding b: failed", "refuse Role r",
			},
		},
		"as it does for a denied binding that cannot be deleted": {
			stored: items{r, b}, members: items{wider, b}, policy: denying("RoleBinding b"),
			fails: failures{"delete RoleBinding b": busy()},
			want: rounds{
				"leave Role r: gains rules", "judge Role r", "read RoleBinding b", "judge RoleBinding b: denied",
				"read RoleBinding b", "delete RoleBinding b: failed", "refuse Role r",
			},
		},
	}.check(t)
}

func TestADeniedBindingIsNotTheNewNameOfAnUnwantedOne(t *testing.T) {
	scenario{
		stored: items{role("r", "get"), binding("old", "r", "alice")}, members: items{role("r", "get", "list"), binding("new", "r", "alice")},
		policy: denyingBindingsOf("list"),
		want: rounds{
			"leave Role r: gains rules", "judge Role r", "read RoleBinding old, read RoleBinding new", "judge RoleBinding new: denied",
			"read RoleBinding new", "delete RoleBinding old", "patch Role r",
		},
	}.check(t)
}

func TestARoleIsHeldUpWhileAnUnwantedSubjectMayBeBound(t *testing.T) {
	r, wider, b := role("r"), role("r", "get", "list"), binding("b", "r", "kept", "dropped")
	const heldUp = "Failed: it gains no rules while subjects that are no longer wanted may be bound to it: "
	scenarios{
		"a stale subject stays, and other roles do not wait": {
			stored:  items{r, b, role("unbound")},
			members: items{wider, role("unbound", "*"), binding("b", "r", "kept")},
			fails:   failures{"narrow RoleBinding b": busy(), "patch RoleBinding b": busy()},
			want: rounds{
				"leave Role r: gains rules, leave Role unbound: gains rules", "read RoleBinding b", "narrow RoleBinding b: failed",
				"refuse Role r", "patch Role unbound", "patch RoleBinding b: failed",
			},
			ends: results{"Role r": heldUp + "RoleBinding home/b"},
		},
		"an unwanted binding stays": {
			stored: items{r, b}, members: items{wider},
			fails: failures{"delete RoleBinding b": forbidden()},
			want:  rounds{"leave Role r: gains rules", "read RoleBinding b", "delete RoleBinding b: failed", "revoke RoleBinding b", "refuse Role r"},
			ends:  results{"Role r": heldUp + "RoleBinding home/b"},
		},
		"bindings cannot be listed": {
			stored: items{r}, members: items{wider}, arrange: unlistable(kinds.RoleBinding),
			want: rounds{"leave Role r: gains rules", "refuse Role r"},
			ends: results{"Role r": heldUp + "RoleBinding: cannot list"}, summaryErr: "cannot list",
		},
		"a held binding beside it cannot be read": {
			stored: items{r, b}, members: items{wider, b},
			fails: failures{"read RoleBinding b": forbidden()},
			want:  rounds{"leave Role r: gains rules", "read RoleBinding b: failed", "refuse Role r", "leave RoleBinding b: failed", "revoke RoleBinding b: failed"},
		},
		"one in another namespace holds up only ClusterRoles": {
			stored:  items{r, clusterRole("r"), binding("far/b", "view", "alice")},
			members: items{wider, clusterRole("r", "*"), binding("far/b", "view", "alice")},
			fails:   failures{"read RoleBinding far/b": busy()},
			want: rounds{
				"leave Role r: gains rules, leave ClusterRole r: gains rules", "read RoleBinding far/b: failed", "refuse ClusterRole r", "patch Role r",
				"leave RoleBinding far/b: failed",
			},
		},
		"one that was never written holds up nothing": {
			stored: items{r}, members: items{wider, b},
			fails: failures{"read RoleBinding b": forbidden()},
			want:  rounds{"leave Role r: gains rules", "read RoleBinding b: failed", "patch Role r", "leave RoleBinding b: failed", "revoke RoleBinding b: failed"},
		},
		"unless the failure is transient": {
			stored: items{r}, members: items{wider, b},
			fails: failures{"read RoleBinding b": busy()},
			want:  rounds{"leave Role r: gains rules", "read RoleBinding b: failed", "refuse Role r", "leave RoleBinding b: failed"},
		},
		"one with an invalid name is not read": {
			stored: items{r}, members: items{wider, binding("home/a/b", "r", "alice")},
			want: rounds{"leave Role r: gains rules", "patch Role r", "leave RoleBinding a/b: failed"},
		},
		"a binding is not understood": {
			stored: items{r, b}, members: items{wider, b.notUnderstood()},
			want: rounds{"leave Role r: gains rules", "read RoleBinding b", "refuse Role r", "leave RoleBinding b: failed"},
		},
		"a binding is in the Set twice, and neither wants a subject": {
			stored: items{r, b}, members: items{wider, binding("b", "r", "kept").contradictedBy(binding("b", "r", "other"))},
			want: rounds{"leave Role r: gains rules", "read RoleBinding b", "refuse Role r", "leave RoleBinding b: failed"},
		},
		"but not if one of them wants each": {
			stored: items{r, b}, members: items{wider, binding("b", "r", "kept").contradictedBy(binding("b", "r", "dropped"))},
			want: rounds{"leave Role r: gains rules", "read RoleBinding b", "patch Role r", "leave RoleBinding b: failed"},
		},
	}.check(t)
}

func TestAMovingBindingGrantsNeitherItsOldRolesNewRulesNorItsNewRolesOldOnes(t *testing.T) {
	x, y := role("x"), role("y")
	stored, wider := items{x, y, binding("a", "x", "ann"), binding("b", "y", "bob")}, items{role("x", "list"), role("y", "list")}
	aToY, bToX := binding("a", "y", "ann").recreating(), binding("b", "x", "bob").recreating()
	const stop, read = "leave Role x: gains rules, leave Role y: gains rules", "read RoleBinding a, read RoleBinding b"
	scenarios{
		"it moves before its old role gains rules": {
			stored: items{x, y, stored[2]}, members: items{wider[0], y, aToY},
			want: rounds{"leave Role x: gains rules", "read RoleBinding a", "recreate RoleBinding a", "patch Role x"},
			ends: results{"RoleBinding a": "Recreated"},
		},
		"without Recreate it stays, and holds up that role": {
			stored: items{x, y, binding("a", "x", "ann", "dropped")}, members: wider.and(binding("a", "y", "ann")),
			want: rounds{stop, "read RoleBinding a", "leave RoleBinding a: failed", "revoke RoleBinding a -dropped", "refuse Role x", "patch Role y"},
			ends: results{"Role x": "Failed: cannot be changed"},
		},
		"unless it has no subject left": {
			stored: items{x, stored[2]}, members: items{wider[0], binding("a", "y", "other")},
			want: rounds{"leave Role x: gains rules", "read RoleBinding a", "leave RoleBinding a: failed", "revoke RoleBinding a -ann", "patch Role x"},
		},
		"or somebody has just deleted it": {
			stored: items{x, stored[2]}, members: items{wider[0], aToY},
			after: map[string]func(*world){"read RoleBinding a": func(w *world) { delete(w.objects, aToY.key()) }},
			fails: failures{"create RoleBinding a": forbidden()},
			want:  rounds{"leave Role x: gains rules", "read RoleBinding a", "create RoleBinding a: failed", "patch Role x"},
		},
		"a foreign binding does not move": {
			stored: items{x, stored[2].foreign()}, members: items{wider[0], aToY},
			want: rounds{"leave Role x: gains rules", "read RoleBinding a", "narrow RoleBinding a", "patch Role x", "leave RoleBinding a: failed"},
		},
		"a chain is taken from its end": {
			stored: stored, members: wider.and(aToY, binding("b", "z", "bob").recreating()),
			want: rounds{stop, read, "recreate RoleBinding b", "patch Role y", "recreate RoleBinding a", "patch Role x"},
		},
		"bindings that swap lose their subjects meanwhile": {
			stored: stored, members: wider.and(aToY, bToX),
			want: rounds{
				stop, read, "narrow RoleBinding a -ann, narrow RoleBinding b -bob", "patch Role x, patch Role y",
				"recreate RoleBinding a +ann, recreate RoleBinding b +bob",
			},
		},
		"if the new role is refused, the binding stays, and holds up the old one": {
			stored: items{x, y, stored[2]}, members: wider.and(aToY),
			fails: failures{"patch Role y": forbidden()},
			want:  rounds{stop, "read RoleBinding a", "patch Role y: failed", "leave RoleBinding a: withheld", "revoke RoleBinding a", "refuse Role x"},
		},
		"if a swapped role is refused, nobody is bound to it": {
			stored: stored, members: wider.and(aToY, bToX),
			fails: failures{"patch Role y": forbidden()},
			want: rounds{
				stop, read, "narrow RoleBinding a -ann, narrow RoleBinding b -bob", "patch Role x, patch Role y: failed",
				"leave RoleBinding a: withheld, recreate RoleBinding b +bob", "revoke RoleBinding a",
			},
		},
		"if a swapping binding cannot lose its subjects, its role is held up": {
			stored: stored, members: wider.and(aToY, bToX),
			fails: failures{"narrow RoleBinding a": busy()},
			want: rounds{
				stop, read, "narrow RoleBinding a: failed, narrow RoleBinding b -bob", "refuse Role x", "patch Role y",
				"recreate RoleBinding a, leave RoleBinding b: withheld", "revoke RoleBinding b",
			},
		},
	}.check(t)
}
