package syncer

import "testing"

func TestAFailedBindingStillLosesItsStaleSubjects(t *testing.T) {
	stored, wanted := items{binding("b", "view", "kept", "dropped")}, binding("b", "view", "kept", "added")
	revokedAfter := func(member item) scenario {
		return scenario{
			stored: stored, members: items{member, secret("later")},
			want: rounds{"leave RoleBinding b: failed", "revoke RoleBinding b -dropped", "create Secret later"},
			ends: results{"RoleBinding b": "Failed"},
		}
	}
	scenarios{
		"an invalid label":   revokedAfter(wanted.invalid()),
		"an invalid subject": revokedAfter(binding("b", "view", "kept", "sa:Typo")),
		"another roleRef":    revokedAfter(binding("b", "edit", "kept", "added")),
		"a refused member":   revokedAfter(wanted.misplaced()),
		"a lasting failure of the server's": {
			stored: stored, members: items{wanted},
			fails: failures{"patch RoleBinding b": forbidden()},
			want:  rounds{"patch RoleBinding b: failed", "revoke RoleBinding b -dropped"},
		},
		"not after a transient one": {
			stored: stored, members: items{wanted},
			fails: failures{"patch RoleBinding b": busy()},
			want:  rounds{"patch RoleBinding b: failed"},
		},
		"unless that is a policy's": {
			stored: stored, members: items{wanted},
			policy: answering(busy(), "RoleBinding b"),
			want:   rounds{"leave RoleBinding b: unknown", "revoke RoleBinding b -dropped", "judge stored RoleBinding b: unknown"},
		},
		"or that of a member for which it waits": {
			stored:  items{binding("b", "r", "dropped")},
			members: items{role("r"), binding("b", "r", "added")},
			fails:   failures{"create Role r": busy()},
			want:    rounds{"create Role r: failed", "patch RoleBinding b -dropped: withheld", "revoke RoleBinding b"},
		},
		"if that fails too, the error says both": {
			stored: stored, members: items{wanted.invalid()},
			fails: failures{"revoke RoleBinding b": busy()},
			want:  rounds{"leave RoleBinding b: failed", "revoke RoleBinding b: failed"},
			ends:  results{"RoleBinding b": "Failed: and its stale subjects are still bound"},
		},
		"a skipped sharer revokes, and fails if it cannot": {
			stored:  items{binding("b", "view", "dropped").shared(), binding("b", "view", "theirs").shared().of("other")},
			members: items{binding("b", "view").skipping()},
			fails:   failures{"revoke RoleBinding b": forbidden()},
			want:    rounds{"leave RoleBinding b: skipped", "revoke RoleBinding b: failed"},
			ends:    results{"RoleBinding b": "Failed: still bound"},
		},
		"a sharer revokes only what no other wants": {
			stored:  items{binding("b", "view", "common", "dropped").shared(), binding("b", "view", "common").shared().of("other")},
			members: items{binding("b", "edit", "added").shared()},
			want:    rounds{"leave RoleBinding b: failed", "revoke RoleBinding b -dropped"},
		},
		"a subject of somebody else's stays": {
			stored:  items{binding("b", "view", "theirs").foreign(), binding("b", "view", "dropped").adopting()},
			members: items{wanted.invalid()},
			want:    rounds{"leave RoleBinding b: failed", "revoke RoleBinding b -dropped"},
		},
		"but not with Exact": {
			stored:  items{binding("b", "view", "theirs").foreign(), binding("b", "view", "dropped").adopting()},
			members: items{wanted.invalid().exact()},
			want:    rounds{"leave RoleBinding b: failed", "revoke RoleBinding b -theirs -dropped"},
		},
		"a binding that does not exist has none": {
			members: items{wanted},
			fails:   failures{"create RoleBinding b": forbidden()},
			want:    rounds{"create RoleBinding b: failed"},
		},
		"a foreign one is not read again": {
			stored: items{stored[0].foreign()}, members: items{wanted},
			want: rounds{"leave RoleBinding b: failed"},
		},
		"one with an invalid name is not read at all": {
			members: items{binding("home/a/b", "view", "alice")},
			want:    rounds{"leave RoleBinding a/b: failed"},
		},
		"a member that is not understood does not say which are stale": {
			stored: stored, members: items{wanted.notUnderstood()},
			want: rounds{"leave RoleBinding b: failed"},
		},
		"nor does one with MetadataOnly": {
			stored: stored, members: items{wanted.invalid().metadataOnly()},
			want: rounds{"leave RoleBinding b: failed"},
		},
	}.check(t)
}

func TestRetainIsStoredThoughTheWriteFails(t *testing.T) {
	scenarios{
		"an invalid member": {
			stored:  items{secret("s")},
			members: items{secret("s").invalid().retained()},
			want:    rounds{"leave Secret s: failed", "retain Secret s +retain"},
		},
		"one that is not understood": {
			stored:  items{secret("s")},
			members: items{secret("s").notUnderstood().retained()},
			want:    rounds{"leave Secret s: failed", "retain Secret s +retain"},
		},
		"one of two that differ": {
			stored:  items{secret("s")},
			members: items{secret("s").contradictedBy(secret("s").retained())},
			want:    rounds{"leave Secret s: failed", "retain Secret s +retain"},
		},
		"if that fails too, the error says both": {
			stored:  items{secret("s")},
			members: items{secret("s").retained()},
			fails:   failures{"patch Secret s": forbidden(), "retain Secret s": busy()},
			want:    rounds{"patch Secret s: failed", "retain Secret s: failed"},
			ends:    results{"Secret s": "Failed: and it may not be retained yet"},
		},
		"not if it is stored already": {
			stored:  items{secret("s").retained()},
			members: items{secret("s").edited().retained()},
			fails:   failures{"patch Secret s": forbidden()},
			want:    rounds{"patch Secret s: failed"},
		},
		"not if there is no object": {
			members: items{secret("s").retained()},
			fails:   failures{"create Secret s": forbidden()},
			want:    rounds{"create Secret s: failed"},
		},
		"not where no clean-up looks": {
			members: items{secret("uncovered/s").misplaced().retained()},
			want:    rounds{"leave Secret uncovered/s: failed"},
		},
		"denied data is retained": {
			stored:  items{secret("s")},
			members: items{secret("s").retained()},
			policy:  denying("Secret s"),
			want:    rounds{"leave Secret s: denied", "retain Secret s +retain"},
		},
		"a denied role goes instead": {
			stored:  items{role("r")},
			members: items{role("r").retained()},
			policy:  denying("Role r"),
			want:    rounds{"leave Role r: denied", "delete Role r"},
		},
	}.check(t)
}
