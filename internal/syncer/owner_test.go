package syncer

import "testing"

func TestNothingIsWrittenForAStaleCopyOfTheOwner(t *testing.T) {
	scenarios{
		"a member's claim with another UID has the owner read first": {
			stored:  items{role("r").unproven()},
			members: items{namespace("n"), role("r")},
			want:    rounds{"check owner", "create Namespace n", "patch Role r"},
		},
		"so does that of an unwanted object, once for all": {
			stored: items{role("a").unproven(), role("b").unproven()},
			want:   rounds{"check owner", "delete Role a, delete Role b"},
		},
		"a former owner's UID is no reason to": {
			stored:  items{role("r").of("former")},
			members: items{role("r")},
			want:    rounds{"patch Role r"},
		},
		"with a stale copy each added member fails, and nothing is released or revoked": {
			stored:          items{binding("b", "view", "kept", "dropped").unproven(), role("unwanted"), configMap("kept")},
			members:         items{namespace("n"), binding("b", "view", "kept"), configMap("kept").kept().retained()},
			ownerIsReplaced: true,
			want:            rounds{"check owner: stale owner", "refuse Namespace n, refuse RoleBinding b"},
			ends:            results{"Namespace n": "Failed: has been replaced", "Role unwanted": "unreported", "ConfigMap kept": "unreported"},
		},
		"a Sync without members says so itself": {
			stored:          items{role("r").unproven()},
			ownerIsReplaced: true,
			want:            rounds{"check owner: stale owner"},
			summaryErr:      "has been replaced",
		},
		"an owner that cannot be read may be stale": {
			stored:  items{role("r").unproven(), role("unwanted")},
			members: items{role("r")},
			fails:   failures{"check owner": busy()},
			want:    rounds{"check owner: failed", "refuse Role r"},
		},
		"Finalize releases nothing then": {
			run:        aFinalize,
			stored:     items{role("r").unproven(), role("other")},
			fails:      failures{"check owner": busy()},
			want:       rounds{"check owner: failed"},
			summaryErr: "busy",
		},
		"a claim that no list has shown stops the stages after its own, and its follow-ups": {
			stored:          items{binding("b", "view", "dropped").unproven().unlisted(), role("unwanted")},
			members:         items{account("a"), binding("b", "view"), configMap("c")},
			ownerIsReplaced: true,
			want:            rounds{"create ServiceAccount a", "leave RoleBinding b: stale owner", "refuse ConfigMap c"},
			ends:            results{"ServiceAccount a": "Created", "ConfigMap c": "Failed: has been replaced"},
		},
		"a release that finds the copy stale is not reported, and is the last": {
			stored: items{binding("b", "view").unproven().listedByKey(), role("r")}, ownerIsReplaced: true,
			want: rounds{"read RoleBinding b", "identify operator", "leave RoleBinding b: stale owner"},
			ends: results{"RoleBinding b": "unreported"},
		},
		"a role that waits to gain rules is refused too": {
			stored:          items{role("r"), account("a").unproven().unlisted()},
			members:         items{role("r", "get", "list"), account("a")},
			policy:          denying(),
			ownerIsReplaced: true,
			want:            rounds{"leave Role r: gains rules, leave ServiceAccount a: stale owner", "refuse Role r"},
		},
		"a member that waits for the finalizer keeps its Result": {
			stored:          items{role("r").withFinalizer(), configMap("c").unproven().unlisted()},
			members:         items{role("r").edited(), configMap("c")},
			finalizer:       finalizerState{status: missing},
			ownerIsReplaced: true,
			want:            rounds{"patch Role r", "leave ConfigMap c: stale owner", "end Role r"},
			ends:            results{"Role r": "Patched"},
		},
	}.check(t)
}
