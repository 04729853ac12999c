package syncer

import "testing"

func TestKeptMembersAreMadeSafeBeforeAnyWrite(t *testing.T) {
	scenarios{
		"one that the owner holds has no step, and is not pruned": {
			stored:  items{role("r"), secret("s")},
			members: items{role("r").kept(), secret("s").kept(), secret("absent").kept()},
			ends:    results{"Role r": "unreported"},
		},
		"a former owner's is taken over, and then retention is stored": {
			stored:  items{secret("own"), role("r").of("former")},
			members: items{namespace("n"), secret("own").kept().retained(), role("r").kept()},
			want:    rounds{"patch Role r", "patch Secret own +retain", "create Namespace n"},
			ends:    results{"kept Role r": "Patched", "kept Secret own": "Patched"},
		},
		"a takeover that has nothing to do is not reported": {
			stored:  items{role("own"), role("r").of("former")},
			members: items{role("own").kept(), role("r").kept()},
			want:    rounds{"patch Role r"},
			ends:    results{"kept Role own": "unreported"},
		},
		"the finalizer comes before a takeover that needs it": {
			stored:    items{role("far/r").of("former")},
			members:   items{role("far/r").kept()},
			finalizer: finalizerState{status: missing},
			want:      rounds{"add finalizer", "patch Role far/r"},
		},
		"a takeover that fails is reported": {
			stored: items{secret("s").of("former")}, members: items{secret("s").kept()},
			fails: failures{"patch Secret s": forbidden()},
			want:  rounds{"patch Secret s: failed"},
			ends:  results{"kept Secret s": "Failed"},
		},
		"a refused member is not taken over": {
			stored:  items{role("r").of("former")},
			members: items{role("r").kept().misplaced()},
		},
		"retention is stored once": {
			stored:  items{secret("s").retained()},
			members: items{secret("s").kept().retained()},
		},
		"a stored Disposable stands": {
			stored:  items{volumeClaim("v")},
			members: items{volumeClaim("v").kept().retained()},
		},
		"a kept role is not retained": {
			stored:  items{role("r")},
			members: items{role("r").kept().retained()},
		},
	}.check(t)
}

func TestKeepingAnObjectDoesNotMakeItSafeToUse(t *testing.T) {
	scenarios{
		"a kept role and account are checked once, before what uses them": {
			stored:  items{role("r"), account("a")},
			members: items{role("r").kept(), account("a").kept(), binding("one", "r", "sa:a"), binding("two", "r", "sa:a"), pod("p", "sa:a")},
			want:    rounds{"check Role r, check ServiceAccount a", "create RoleBinding one +a, create RoleBinding two +a", "create Pod p"},
		},
		"a foreign role withholds its binding": {
			stored:  items{role("r").foreign()},
			members: items{role("r").kept(), binding("b", "r", "alice")},
			want:    rounds{"check Role r: failed", "leave RoleBinding b: withheld"},
			ends:    results{"RoleBinding b": "Failed: it is kept, but", "Role r": "unreported"},
		},
		"a foreign account withholds its pod": {
			stored:  items{account("a").foreign()},
			members: items{account("a").kept(), pod("p", "sa:a")},
			want:    rounds{"check ServiceAccount a: failed", "leave Pod p: withheld"},
		},
		"unless the Set contributes to it": {
			stored:  items{account("a").foreign()},
			members: items{account("a").kept().contributing(), pod("p", "sa:a")},
			want:    rounds{"check ServiceAccount a", "create Pod p"},
		},
		"a kept ConfigMap that a cache lists is checked too": {
			stored: items{configMap("c")}, members: items{configMap("c").kept(), pod("p", "config:c")},
			want: rounds{"check ConfigMap c", "create Pod p"},
		},
		"a pod cannot do without one that is absent, but a binding can": {
			members: items{configMap("c").kept(), pod("p", "config:c"), role("r").kept(), binding("b", "r", "alice")},
			want:    rounds{"check Role r", "create RoleBinding b +alice", "check ConfigMap c", "leave Pod p: withheld"},
			ends:    results{"Pod p": "Failed: it is kept, but does not exist"},
		},
		"the operator need not be allowed to read it": {
			members: items{secret("s").kept(), pod("p", "secret:s")},
			fails:   failures{"read Secret s": forbidden()},
			want:    rounds{"check Secret s: failed", "create Pod p"},
		},
		"but a transient failure withholds": {
			members: items{secret("s").kept(), pod("p", "secret:s")},
			fails:   failures{"read Secret s": busy()},
			want:    rounds{"check Secret s: failed", "leave Pod p: withheld"},
		},
		"anybody's ConfigMap will do": {
			stored:  items{configMap("c").foreign()},
			members: items{configMap("c").kept(), pod("p", "config:c")},
			want:    rounds{"check ConfigMap c", "create Pod p"},
		},
		"a kept member that is refused withholds": {
			members: items{configMap("c").kept().misplaced(), pod("p", "config:c")},
			want:    rounds{"check ConfigMap c: failed", "leave Pod p: withheld"},
		},
		"one that a policy has denied needs no check": {
			stored:  items{account("a")},
			members: items{account("a").kept(), pod("p", "sa:a")},
			policy:  denying("ServiceAccount a"),
			want:    rounds{"keep ServiceAccount a", "read ServiceAccount a", "judge stored ServiceAccount a: denied", "leave Pod p: withheld"},
		},
	}.check(t)
}
