package syncer

import "testing"

func TestTheFinalizerComesBeforeTheFirstMemberThatNeedsIt(t *testing.T) {
	lacking := finalizerState{status: missing}
	needs := func(member item, write string) scenario {
		return scenario{members: items{member}, finalizer: lacking, want: rounds{"add finalizer", write}}
	}
	doesWithout := func(member item, write string) scenario {
		return scenario{members: items{member}, finalizer: lacking, want: rounds{write}}
	}
	scenarios{
		"in another namespace":                 needs(role("far/r"), "create Role far/r"),
		"cluster-scoped":                       needs(clusterRole("wide"), "create ClusterRole wide"),
		"shared":                               needs(role("r").shared(), "create Role r"),
		"a contribution":                       needs(role("r").contributing(), "create Role r"),
		"retained, but perhaps a contribution": needs(volumeClaim("v").retained().contributing(), "create PersistentVolumeClaim v"),
		"metadata":                             needs(role("r").metadataOnly(), "leave Role r: skipped"),
		"a grant with a finalizer":             needs(role("r").withFinalizer(), "create Role r"),
		"with another ownerReference":          needs(secret("s").withOtherReference(), "create Secret s"),

		"not in the owner's namespace":  doesWithout(role("r"), "create Role r"),
		"not for data with a finalizer": doesWithout(secret("s").withFinalizer(), "create Secret s"),
		"not with WithoutFinalizer":     doesWithout(role("far/r").withoutFinalizer(), "create Role far/r"),
		"not for a refused member":      doesWithout(role("far/r").misplaced(), "leave Role far/r: failed"),

		"it has a round to itself, once, after the members that were added earlier": {
			members:   items{role("first"), role("far/r"), role("last"), secret("far/s")},
			finalizer: lacking,
			want:      rounds{"create Role first", "add finalizer", "create Role far/r, create Role last", "create Secret far/s"},
		},
		"it is not added twice": {
			members:   items{role("far/r")},
			finalizer: finalizerState{status: present},
			want:      rounds{"create Role far/r"},
		},
		"if it cannot be added, only those fail that need it": {
			members:   items{role("far/r"), role("r"), secret("far/s")},
			finalizer: lacking,
			fails:     failures{"add finalizer": forbidden()},
			want:      rounds{"add finalizer: failed", "leave Role far/r: failed, create Role r", "leave Secret far/s: failed"},
			ends:      results{"Role far/r": "Failed: which cannot be given its finalizer", "Role r": "Created"},
		},
		"a binding that fails for it still loses its stale subjects": {
			stored:    items{clusterBinding("b", "view", "kept", "dropped")},
			members:   items{clusterBinding("b", "view", "kept", "added")},
			finalizer: lacking,
			fails:     failures{"add finalizer": forbidden()},
			want:      rounds{"add finalizer: failed", "leave ClusterRoleBinding b: failed", "revoke ClusterRoleBinding b -dropped"},
			ends:      results{"ClusterRoleBinding b": "Failed: finalizer"},
		},
		"after a refused list it is checked that it can be removed": {
			members:   items{role("r"), role("far/r"), secret("far/s")},
			finalizer: finalizerState{status: unchecked},
			want:      rounds{"create Role r", "check finalizer", "create Role far/r", "create Secret far/s"},
		},
		"one that cannot be removed is as good as none": {
			members:   items{role("far/r"), role("r")},
			finalizer: finalizerState{status: unchecked},
			fails:     failures{"check finalizer": forbidden()},
			want:      rounds{"check finalizer: failed", "leave Role far/r: failed, create Role r"},
			ends:      results{"Role far/r": "Failed: whose finalizer cannot be removed"},
		},
	}.check(t)
}

func TestTheFinalizerIsSettledAfterTheWrites(t *testing.T) {
	lacking := finalizerState{status: missing}
	scenarios{
		"a member that needs it for what others have added is written first": {
			stored:    items{binding("b", "view", "old").withFinalizer(), role("unwanted")},
			members:   items{binding("b", "view", "new"), service("s")},
			finalizer: lacking,
			want:      rounds{"patch RoleBinding b -old +new", "create Service s", "add finalizer", "end RoleBinding b", "delete Role unwanted"},
			ends:      results{"RoleBinding b": "Patched"},
		},
		"and fails if it cannot be added": {
			stored:    items{binding("b", "view", "old").withFinalizer()},
			members:   items{binding("b", "view", "new")},
			finalizer: lacking,
			fails:     failures{"add finalizer": forbidden()},
			want:      rounds{"patch RoleBinding b -old +new", "add finalizer: failed", "end RoleBinding b: failed"},
			ends:      results{"RoleBinding b": "Failed: cannot be given its finalizer"},
		},
		"also if that was tried for another member": {
			stored:    items{secret("s").withOtherReference()},
			members:   items{role("far/r"), secret("s")},
			finalizer: lacking,
			fails:     failures{"add finalizer": forbidden()},
			want:      rounds{"add finalizer: failed", "leave Role far/r: failed", "end Secret s: failed"},
		},
		"but not with WithoutFinalizer": {
			stored:    items{role("r").withFinalizer()},
			members:   items{role("r").withoutFinalizer()},
			finalizer: lacking,
		},
		"nor if it is foreign": {
			stored:    items{role("r").foreign()},
			members:   items{role("r").skipping()},
			finalizer: lacking,
			want:      rounds{"leave Role r: skipped"},
		},
		"for a kept member the Sync itself fails": {
			stored:     items{role("far/r")},
			members:    items{role("far/r").kept()},
			finalizer:  lacking,
			fails:      failures{"add finalizer": forbidden()},
			want:       rounds{"add finalizer: failed"},
			summaryErr: "Role far/r: it would outlive its owner",
		},
		"it would help a retained member, which never fails for it": {
			members:   items{secret("far/s").retained()},
			finalizer: lacking,
			fails:     failures{"try finalizer": forbidden()},
			want:      rounds{"create Secret far/s +retain", "try finalizer: failed"},
			ends:      results{"Secret far/s": "Created"},
		},
		"it would help the grant of a cluster-scoped owner": {
			members:              items{role("r")},
			ownerIsClusterScoped: true,
			finalizer:            lacking,
			want:                 rounds{"create Role r", "try finalizer"},
		},
		"but not its data": {
			members:              items{secret("s")},
			ownerIsClusterScoped: true,
			finalizer:            lacking,
			want:                 rounds{"create Secret s"},
		},
		"what would only help is not tried again after a lasting failure": {
			members:   items{secret("s").retained()},
			finalizer: finalizerState{status: missing, failedBefore: true},
			want:      rounds{"create Secret s +retain"},
		},
		"a superfluous one is removed": {
			members:   items{role("far/r").withoutFinalizer()},
			finalizer: finalizerState{status: superfluous},
			want:      rounds{"create Role far/r", "remove finalizer"},
		},
		"if that fails, the Sync does": {
			finalizer:  finalizerState{status: superfluous},
			fails:      failures{"remove finalizer": busy()},
			want:       rounds{"remove finalizer: failed"},
			summaryErr: "busy",
		},
	}.check(t)
}
