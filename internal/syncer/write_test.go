package syncer

import "testing"

func TestMembersAreWrittenInFiveStages(t *testing.T) {
	scenarios{
		"each kind has its stage, and within one the order is that of adding": {
			members: items{
				service("s"), secret("s"), binding("b", "r", "alice"), pod("p"), volumeClaim("v"), configMap("c"), role("r"),
				namespace("n"), clusterBinding("b", "r", "alice"), account("a"), crd("Gadget"), clusterRole("r"),
			},
			want: rounds{
				"create Namespace n, create CRD gadgets.x.io",
				"create Role r, create ServiceAccount a, create ClusterRole r",
				"create RoleBinding b +alice, create ClusterRoleBinding b +alice",
				"create Secret s, create PersistentVolumeClaim v, create ConfigMap c",
				"create Service s, create Pod p",
			},
		},
		"a token Secret follows its account": {
			members: items{token("t", "a"), account("a")},
			want:    rounds{"create ServiceAccount a", "create Secret t"},
		},
		"what is unwanted goes after the last write": {
			stored:  items{binding("old", "view", "alice")},
			members: items{service("new")},
			want:    rounds{"create Service new", "delete RoleBinding old"},
		},
		"a Set at rest takes no other step than each member's own": {
			stored:  items{role("r"), binding("b", "r", "sa:a"), account("a"), configMap("c"), pod("p", "config:c", "sa:a")},
			members: items{role("r"), binding("b", "r", "sa:a"), account("a"), configMap("c"), pod("p", "config:c", "sa:a")},
			ends:    results{"Role r": "Unchanged", "Pod p": "Unchanged"},
		},
		"a member fails alone, and is not pruned": {
			stored:  items{configMap("bad")},
			members: items{configMap("bad").notUnderstood(), configMap("good")},
			want:    rounds{"leave ConfigMap bad: failed, create ConfigMap good"},
			ends:    results{"ConfigMap bad": "Failed: ConfigMap home/bad: it is refused", "ConfigMap good": "Created"},
		},
		"a member that is terminating is skipped": {
			stored:  items{configMap("c").terminating()},
			members: items{configMap("c").edited()},
			want:    rounds{"leave ConfigMap c: failed"},
			ends:    results{"ConfigMap c": "Skipped: it is being deleted"},
		},
		"a member that is in the Set twice is left as it is, and holds up no revocation": {
			stored:  items{binding("twice", "view", "old"), binding("b", "view", "kept", "dropped"), role("unwanted")},
			members: items{binding("twice", "view", "a").contradictedBy(binding("twice", "view", "b")), binding("b", "view", "kept")},
			want:    rounds{"leave RoleBinding twice: failed, patch RoleBinding b -dropped", "delete Role unwanted"},
			ends:    results{"RoleBinding twice": "Failed: it is in the Set twice"},
		},
	}.check(t)
}
