package syncer

import (
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestAMemberIsWithheldIfAMemberThatItUsesHasFailed(t *testing.T) {
	withholds := func(used item, reference, name string) scenario {
		return scenario{
			members: items{pod("p", reference), pod("other"), used},
			fails:   failures{"create " + name: forbidden()},
			want:    rounds{"create " + name + ": failed", "leave Pod p: withheld, create Pod other"},
			ends:    results{"Pod p": "Failed: it is not written until " + used.kind.GVK.Kind + " home/x can be ensured"},
		}
	}
	scenarios{
		"a ConfigMap":    withholds(configMap("x"), "config:x", "ConfigMap x"),
		"a Secret":       withholds(secret("x"), "secret:x", "Secret x"),
		"a volume claim": withholds(volumeClaim("x"), "claim:x", "PersistentVolumeClaim x"),
		"an account":     withholds(account("x"), "sa:x", "ServiceAccount x"),
		"a ConfigMap that exists, since the pods would roll for what was never stored": {
			stored:  items{configMap("c"), pod("p", "config:c")},
			members: items{configMap("c").invalid(), pod("p", "config:c").edited()},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod p: withheld"},
		},
		"a foreign ConfigMap": {
			stored:  items{configMap("c").foreign()},
			members: items{configMap("c"), pod("p", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod p: withheld"},
		},
		"not one that is skipped": {
			stored:  items{configMap("c").foreign()},
			members: items{configMap("c").skipping(), pod("p", "config:c")},
			want:    rounds{"leave ConfigMap c: skipped", "create Pod p"},
		},
		"but a foreign account that is skipped does, and its user is skipped too": {
			stored:  items{account("a").foreign()},
			members: items{account("a").skipping(), token("t", "a"), pod("p", "sa:a")},
			want:    rounds{"leave ServiceAccount a: skipped", "leave Secret t: withheld", "leave Pod p: withheld"},
			ends:    results{"Secret t": "Skipped: ServiceAccount home/a", "Pod p": "Skipped: ServiceAccount home/a"},
		},
		"not an account that is skipped for being absent": {
			members: items{account("a").metadataOnly(), pod("p", "sa:a")},
			want:    rounds{"leave ServiceAccount a: skipped", "create Pod p"},
		},
		"not by an optional reference": {
			members: items{configMap("c").invalid(), pod("p", "optional:c")},
			want:    rounds{"leave ConfigMap c: failed", "create Pod p"},
		},
		"unless another one is not": {
			members: items{configMap("c").invalid(), pod("p", "optional:c", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod p: withheld"},
		},
		"not by a namesake in another namespace": {
			members: items{configMap("far/c").invalid(), pod("p", "config:c")},
			want:    rounds{"leave ConfigMap far/c: failed", "create Pod p"},
		},
		"but by one that lacks its namespace": {
			members: items{pod("p", "config:c"), pod("other")},
			arrange: func(s *State) {
				unplaced := &Call{Kind: kinds.ConfigMap, Key: client.ObjectKey{Name: "c"}, Options: s.Options}
				unplaced.Fail(errors.New("it has no namespace"))
				s.AddUnidentified(unplaced)
			},
			want: rounds{"leave Pod p: withheld, create Pod other"},
		},
		"not with MetadataOnly, which writes no reference": {
			stored:  items{pod("p", "config:c")},
			members: items{configMap("c").invalid(), pod("p", "config:c").edited().metadataOnly()},
			want:    rounds{"leave ConfigMap c: failed", "patch Pod p"},
		},
		"a withheld member withholds in turn": {
			members: items{pod("p", "secret:t"), token("t", "a"), account("a").invalid()},
			want:    rounds{"leave ServiceAccount a: failed", "leave Secret t: withheld", "leave Pod p: withheld"},
			ends:    results{"Pod p": "Failed: ServiceAccount home/a"},
		},
		"one that is at rest is Unchanged, and withholds nothing": {
			stored:  items{token("t", "a")},
			members: items{pod("p", "secret:t"), token("t", "a"), account("a").invalid()},
			want:    rounds{"leave ServiceAccount a: failed", "create Pod p"},
			ends:    results{"Secret t": "Unchanged"},
		},
		"one that a former owner has is taken over as it is": {
			stored:  items{pod("p").of("former")},
			members: items{configMap("c").invalid(), pod("p", "config:c"), pod("new", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod p: withheld, leave Pod new: withheld", "take over Pod p"},
		},
		"one that fails by itself gives its own reason": {
			stored:  items{pod("p").foreign()},
			members: items{configMap("c").invalid(), pod("p", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod p: failed"},
		},
	}.check(t)
}

func TestAContainerWithholdsOnlyIfItIsAbsentOrForeign(t *testing.T) {
	ns, inside := namespace("far"), configMap("far/c")
	scenarios{
		"a Namespace that could not be created withholds all that is in it": {
			members: items{ns, role("far/r"), binding("far/b", "view", "alice"), inside, configMap("outside")},
			fails:   failures{"create Namespace far": forbidden()},
			want: rounds{
				"create Namespace far: failed", "leave Role far/r: withheld", "leave RoleBinding far/b: withheld",
				"leave ConfigMap far/c: withheld, create ConfigMap outside",
			},
		},
		"also one to which the Set would contribute": {
			members: items{ns.contributing(), inside},
			fails:   failures{"create Namespace far": forbidden()},
			want:    rounds{"create Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"one whose label was refused withholds nothing": {
			stored: items{ns}, members: items{ns.edited(), inside},
			fails: failures{"patch Namespace far": forbidden()},
			want:  rounds{"patch Namespace far: failed", "create ConfigMap far/c"},
		},
		"an invalid one that is listed withholds nothing": {
			stored: items{ns}, members: items{ns.invalid(), inside},
			want: rounds{"leave Namespace far: failed", "create ConfigMap far/c"},
		},
		"an invalid one that is not listed does": {
			members: items{ns.invalid(), inside},
			want:    rounds{"leave Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"so does one that is only remembered, since its create may have failed": {
			stored: items{ns.listedByKey()}, members: items{ns.invalid(), inside},
			want: rounds{"leave Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"a foreign one does": {
			stored: items{ns.foreign()}, members: items{ns, inside},
			want: rounds{"leave Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"also if it could not be adopted": {
			stored: items{ns.foreign()}, members: items{ns.adopting(), inside},
			fails: failures{"patch Namespace far": forbidden()},
			want:  rounds{"patch Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"also if the owner only shares it": {
			stored: items{ns.shared(), ns.shared().of("other")}, members: items{ns, inside},
			want: rounds{"leave Namespace far: failed", "leave ConfigMap far/c: withheld"},
		},
		"not if it is skipped": {
			stored: items{ns.foreign()}, members: items{ns.skipping(), inside},
			want: rounds{"leave Namespace far: skipped", "create ConfigMap far/c"},
		},
		"nor if the Set only labels it": {
			stored: items{ns.foreign()}, members: items{ns.edited().metadataOnly(), inside},
			fails: failures{"patch Namespace far": forbidden()},
			want:  rounds{"patch Namespace far: failed", "create ConfigMap far/c"},
		},
		"nor if it contributes": {
			stored: items{ns.foreign()}, members: items{ns.edited().contributing(), inside},
			fails: failures{"patch Namespace far": forbidden()},
			want:  rounds{"patch Namespace far: failed", "create ConfigMap far/c"},
		},
		"a dry run skips what goes in one that it would create": {
			stored: items{namespace("there")}, members: items{ns, inside, namespace("there").edited(), configMap("there/c")}, dryRun: true,
			want: rounds{"create Namespace far, patch Namespace there", "leave ConfigMap far/c: withheld, create ConfigMap there/c"},
			ends: results{"ConfigMap far/c": "Skipped: a dry run does not create it"},
		},
		"a volume claim that exists withholds nothing": {
			stored: items{volumeClaim("v")}, members: items{volumeClaim("v").edited(), pod("p", "claim:v")},
			fails: failures{"patch PersistentVolumeClaim v": forbidden()},
			want:  rounds{"patch PersistentVolumeClaim v: failed", "create Pod p"},
		},
		"a role that exists is still written, since it may lose rules": {
			stored:  items{ns.foreign(), role("far/less", "get", "list")},
			members: items{ns, role("far/less")},
			want:    rounds{"leave Namespace far: failed", "patch Role far/less"},
		},
	}.check(t)
}

func TestARoleThatIsBeingDeletedGetsNoNewSubjectForItsOldRules(t *testing.T) {
	scenario{
		stored: items{role("r", "get", "list").terminating()}, members: items{role("r", "get"), binding("b", "r", "alice")},
		want: rounds{"leave Role r: failed", "leave RoleBinding b: withheld"},
		ends: results{"Role r": "Skipped", "RoleBinding b": "Skipped: until Role home/r can be ensured"},
	}.check(t)
}

func TestABindingIsWithheldOnlyAsFarAsItMust(t *testing.T) {
	// unusable returns a scenario for each way in which used can be unfit. The bindings end as Failed, or as Skipped.
	unusable := func(used item, name string, sc scenario, bindings ...string) scenarios {
		all := scenarios{}
		for way, given := range map[string]struct {
			stored          items
			member          item
			turn, operation string
		}{
			"invalid":             {nil, used.invalid(), "leave " + name + ": failed", "Failed"},
			"in the Set twice":    {nil, used.contradictedBy(used.edited()), "leave " + name + ": failed", "Failed"},
			"foreign":             {items{used.foreign()}, used, "leave " + name + ": failed", "Failed"},
			"foreign and skipped": {items{used.foreign()}, used.skipping(), "leave " + name + ": skipped", "Skipped"},
			"foreign and kept":    {items{used.foreign()}, used.kept(), "check " + name + ": failed", "Failed"},
		} {
			ends := results{}
			for _, binding := range bindings {
				ends[binding] = given.operation + ": until " + used.kind.GVK.Kind + " home/" + used.obj.GetName() + " can be ensured"
			}
			all[way] = scenario{
				stored: sc.stored.and(given.stored...), members: sc.members.and(given.member), want: append(rounds{given.turn}, sc.want...), ends: ends,
			}
		}
		return all
	}

	t.Run("for its role it is not created, and gains no subject, but loses stale ones", unusable(role("r"), "Role r", scenario{
		stored:  items{binding("b", "r", "kept", "dropped")},
		members: items{binding("b", "r", "kept", "added"), binding("new", "r", "added")},
		want:    rounds{"patch RoleBinding b -dropped: withheld, leave RoleBinding new: withheld", "revoke RoleBinding b"},
	}, "RoleBinding b", "RoleBinding new").check)

	t.Run("for an account only that subject is left out, and stays where it is bound", unusable(account("a"), "ServiceAccount a", scenario{
		stored: items{binding("bound", "view", "sa:a", "dropped"), binding("unbound", "view")},
		members: items{
			clusterBinding("new", "view", "sa:a", "alice"), binding("unbound", "view", "sa:a", "bob"), binding("alone", "view", "sa:a"),
			binding("bound", "view", "sa:a", "carol"), token("t", "a"),
		},
		want: rounds{
			"create ClusterRoleBinding new +alice: withheld, patch RoleBinding unbound +bob: withheld, leave RoleBinding alone: withheld, " +
				"patch RoleBinding bound -dropped +carol",
			"revoke ClusterRoleBinding new, revoke RoleBinding unbound", "leave Secret t: withheld",
		},
	}, "ClusterRoleBinding new", "RoleBinding unbound", "RoleBinding alone", "Secret t").check)

	scenarios{
		"a ClusterRole withholds too": {
			members: items{clusterRole("r").invalid(), clusterBinding("b", "r", "alice")},
			want:    rounds{"leave ClusterRole r: failed", "leave ClusterRoleBinding b: withheld"},
		},
		"with a skipped account and a failed one, it fails": {
			stored:  items{account("skipped").foreign()},
			members: items{account("skipped").skipping(), account("failed").invalid(), binding("b", "view", "sa:skipped", "sa:failed")},
			want:    rounds{"leave ServiceAccount skipped: skipped, leave ServiceAccount failed: failed", "leave RoleBinding b: withheld"},
			ends:    results{"RoleBinding b": "Failed"},
		},
	}.check(t)
}

func TestAnAbsentWithheldMemberMayBeTheNewNameOfAnUnwantedObject(t *testing.T) {
	broken := configMap("c").invalid()
	scenarios{
		"its kind is not pruned in its namespace": {
			stored:  items{pod("old"), pod("far/old"), service("old")},
			members: items{broken, pod("new", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod new: withheld", "delete Pod far/old, postpone Pod old", "delete Service old"},
			ends:    results{"Pod old": "Skipped: Pod home/new could not be created, and may be its new name"},
		},
		"one that exists is nobody's new name": {
			stored:  items{pod("old"), pod("new")},
			members: items{broken, pod("new", "config:c")},
			want:    rounds{"leave ConfigMap c: failed", "leave Pod new: withheld", "delete Pod old"},
		},
		"nor is one that has failed by itself": {
			stored: items{service("old")}, members: items{service("new")},
			fails: failures{"create Service new": forbidden()},
			want:  rounds{"create Service new: failed", "delete Service old"},
		},
		"unless it is a workload": {
			stored: items{pod("old")}, members: items{pod("new")},
			fails: failures{"create Pod new": forbidden()},
			want:  rounds{"create Pod new: failed", "postpone Pod old"},
		},
		"that the owner does not hold yet": {
			stored: items{pod("old"), pod("new")}, members: items{pod("new").invalid()},
			want: rounds{"leave Pod new: failed", "delete Pod old"},
		},
		"and that no quota has refused": {
			stored:  items{pod("old")},
			members: items{pod("new")},
			fails:   failures{"create Pod new": overQuota()},
			want:    rounds{"create Pod new: failed", "delete Pod old"},
		},
		"a binding goes all the same": {
			stored:  items{binding("old", "view", "alice")},
			members: items{role("r").invalid(), binding("new", "r", "alice")},
			want:    rounds{"leave Role r: failed", "leave RoleBinding new: withheld", "delete RoleBinding old"},
		},
	}.check(t)
}
