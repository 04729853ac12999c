package syncer

import (
	"errors"
	"testing"
)

func TestADenialRevokesWhatGrantsAndNothingElse(t *testing.T) {
	a, r, b, s := account("a"), role("r"), binding("b", "r", "sa:a", "alice"), secret("s")
	all := items{a, r, b, s}
	scenarios{
		"roles and bindings go, and accounts and data stay": {
			stored: all, members: all,
			policy: denying("ServiceAccount a", "Role r", "RoleBinding b", "Secret s"),
			want: rounds{
				"leave ServiceAccount a: denied, leave Role r: denied", "leave RoleBinding b: denied", "revoke RoleBinding b -a",
				"leave Secret s: denied", "read RoleBinding b", "delete RoleBinding b", "delete Role r",
			},
			ends: results{"Role r": "Failed: not allowed", "denied Role r": "Deleted", "denied Secret s": "unreported"},
		},
		"a denied role takes its binding along": {
			stored: items{r, b}, members: items{r, b},
			policy: denying("Role r"),
			want: rounds{
				"leave Role r: denied", "leave RoleBinding b: denied", "revoke RoleBinding b",
				"read RoleBinding b", "delete RoleBinding b", "delete Role r",
			},
			ends: results{"RoleBinding b": "Failed: since Role home/r is not"},
		},
		"also one that is kept": {
			stored: items{r, b}, members: items{r, b.kept()},
			policy: denying("Role r"),
			want: rounds{
				"leave Role r: denied", "keep RoleBinding b", "read RoleBinding b", "judge stored RoleBinding b: denied",
				"read RoleBinding b", "delete RoleBinding b", "delete Role r",
			},
		},
		"also if no list has shown it": {
			stored: items{r.unlisted()}, members: items{r},
			policy: denying("Role r"),
			want:   rounds{"leave Role r: denied", "delete Role r"},
		},
		"a transient failure does not postpone it": {
			stored: items{r}, members: items{r, binding("new", "view", "alice")},
			policy: denying("Role r"),
			fails:  failures{"create RoleBinding new": busy()},
			want:   rounds{"leave Role r: denied", "create RoleBinding new: failed", "delete Role r"},
		},
		"nor does a member that cannot be identified": {
			stored: items{r}, members: items{r},
			policy: denying("Role r"), arrange: incomplete,
			want: rounds{"leave Role r: denied", "delete Role r"},
		},
		"a sharer takes only its own part": {
			stored:  items{binding("b", "view", "theirs").shared().of("other"), binding("b", "view", "ours").shared()},
			members: items{binding("b", "view", "ours").shared()},
			policy:  denying("RoleBinding b"),
			want:    rounds{"leave RoleBinding b: denied", "revoke RoleBinding b", "patch RoleBinding b -ours"},
		},
		"a foreign object is left alone": {
			stored: items{r.foreign()}, members: items{r.adopting()},
			policy: denying("Role r"),
			want:   rounds{"leave Role r: denied", "leave Role r: skipped"},
			ends:   results{"denied Role r": "unreported"},
		},
		"a policy that cannot tell revokes nothing": {
			stored: items{r}, members: items{r.edited()},
			policy: answering(errors.New("unsure"), "Role r"),
			want:   rounds{"leave Role r: unknown", "judge stored Role r: unknown"},
			ends:   results{"Role r": "Failed: it cannot be told whether it is allowed"},
		},
	}.check(t)
}

func TestAMemberThatIsNotWrittenIsJudgedAsStored(t *testing.T) {
	r := role("r")
	goes := func(member item, turn, result string) scenario {
		return scenario{
			stored: items{r}, members: items{member}, policy: denying("Role r"),
			want: rounds{turn, "read Role r", "judge stored Role r: denied", "delete Role r"},
			ends: results{"Role r": result},
		}
	}
	scenarios{
		"kept":             goes(r.kept(), "keep Role r", "Failed: it is not allowed"),
		"invalid":          goes(r.invalid(), "leave Role r: failed", "Failed: and as it is stored, it is not allowed"),
		"not understood":   goes(r.notUnderstood(), "leave Role r: failed", "Failed: and as it is stored"),
		"in the Set twice": goes(r.contradictedBy(r.edited()), "leave Role r: failed", "Failed: and as it is stored"),
		"a failed write has shown it": {
			stored: items{r}, members: items{r.edited()}, policy: denying(),
			fails: failures{"patch Role r": forbidden()},
			want:  rounds{"patch Role r: failed", "judge stored Role r"},
		},
		"a kept one that is allowed is not reported": {
			stored: items{r}, members: items{r.kept()}, policy: denying(),
			want: rounds{"keep Role r", "read Role r", "judge stored Role r"},
			ends: results{"Role r": "unreported"},
		},
		"a kept one that cannot be read fails, and stays": {
			stored: items{r}, members: items{r.kept()}, policy: denying("Role r"),
			fails: failures{"read Role r": busy()},
			want:  rounds{"keep Role r", "read Role r: failed"},
			ends:  results{"Role r": "Failed: it cannot be told whether it is allowed"},
		},
		"one that the owner only controls is judged": {
			stored: items{r.controlled().unlisted()}, members: items{r.kept()}, policy: denying("Role r"),
			want: rounds{"keep Role r", "read Role r", "judge stored Role r: denied", "delete Role r"},
		},
		"a foreign one is not judged": {
			stored: items{r.foreign()}, members: items{r.kept()}, policy: denying("Role r"),
			want: rounds{"keep Role r", "read Role r"},
		},
		"an account is, also if it does not exist": {
			members: items{account("a").kept()}, policy: denying("ServiceAccount a"),
			want: rounds{"keep ServiceAccount a", "read ServiceAccount a", "judge stored ServiceAccount a: denied"},
		},
		"kept data is judged if it is held, and stays": {
			stored: items{secret("s")}, members: items{secret("s").kept(), secret("absent").kept()}, policy: denying("Secret s"),
			want: rounds{"keep Secret s", "read Secret s", "judge stored Secret s: denied"},
		},
		"data that has failed is not": {
			stored: items{secret("s")}, members: items{secret("s").invalid()}, policy: denying("Secret s"),
			want: rounds{"leave Secret s: failed"},
		},
	}.check(t)
}

func TestADeniedAccountIsNoLongerBound(t *testing.T) {
	a, b, policy := account("a"), binding("b", "view", "sa:a", "alice"), denying("ServiceAccount a")
	scenarios{
		"an added binding is written without it": {
			stored: items{a, b}, members: items{a, b}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "patch RoleBinding b -a"},
			ends: results{"RoleBinding b": "Failed: a subject is left out"},
		},
		"also in the form of a user": {
			members: items{a, binding("b", "view", "system:serviceaccount:home:a", "alice")}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "create RoleBinding b +alice"},
		},
		"one of nothing else is not created": {
			members: items{a, binding("b", "view", "sa:a")}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "leave RoleBinding b: withheld"},
			ends: results{"RoleBinding b": "Failed: not allowed"},
		},
		"a kept binding loses it": {
			stored: items{a, b}, members: items{a, b.kept()}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "keep RoleBinding b", "read RoleBinding b", "judge stored RoleBinding b", "unbind RoleBinding b -a"},
			ends: results{"RoleBinding b": "Failed: a subject is left out"},
		},
		"so does one with MetadataOnly": {
			stored: items{a, b}, members: items{a, b.metadataOnly()}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "unbind RoleBinding b -a"},
		},
		"and one that is not understood": {
			stored: items{a, b}, members: items{a, b.notUnderstood()}, policy: policy,
			want: rounds{
				"leave ServiceAccount a: denied", "leave RoleBinding b: failed", "read RoleBinding b", "judge stored RoleBinding b", "unbind RoleBinding b -a",
			},
		},
		"and one that had it before it had a record": {
			stored: items{a, b.foreign()}, members: items{a, b.adopting()}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "patch RoleBinding b", "unbind RoleBinding b -a"},
		},
		"it stays where somebody else has bound it": {
			stored:  items{a, b.foreign(), binding("b", "view", "alice").adopting()},
			members: items{a, binding("b", "view", "alice")}, policy: policy,
			want: rounds{"leave ServiceAccount a: denied", "unbind RoleBinding b"},
			ends: results{"RoleBinding b": "Unchanged"},
		},
		"a binding that cannot lose it says so": {
			stored: items{a, b}, members: items{a, b.metadataOnly()}, policy: policy,
			fails: failures{"unbind RoleBinding b": forbidden()},
			want:  rounds{"leave ServiceAccount a: denied", "unbind RoleBinding b: failed"},
			ends:  results{"RoleBinding b": "Failed: but it is still bound"},
		},
	}.check(t)
}
