package syncer

import (
	"testing"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestTheOperatorsOwnGrantsGoLast(t *testing.T) {
	r, own, s := role("r"), binding("own", "r", "operator"), secret("s")
	all := items{r, own, s, binding("users", "view", "alice"), namespace("n")}
	inOrder := rounds{"identify operator", "delete RoleBinding users", "delete Secret s", "delete Namespace n", "delete RoleBinding own", "delete Role r"}
	scenarios{
		"in a Sync":     {stored: all, want: inOrder},
		"in a Finalize": {stored: all, want: inOrder, run: aFinalize},
		"in a sweep":    {stored: all, want: inOrder, run: aSweep},
		"one at a time, and ClusterRoleBindings after RoleBindings": {
			stored: items{clusterBinding("own", "view", "operator"), own, s},
			want:   rounds{"identify operator", "delete Secret s", "delete RoleBinding own", "delete ClusterRoleBinding own"},
		},
		"bindings are read if only their metadata was listed": {
			stored: items{own.listedAsMetadata(), s},
			want:   rounds{"read RoleBinding own", "identify operator", "delete Secret s", "delete RoleBinding own"},
		},
		"the other subjects go at once": {
			stored: items{binding("own", "r", "operator", "alice"), s},
			want:   rounds{"identify operator", "narrow RoleBinding own -alice", "delete Secret s", "delete RoleBinding own"},
		},
		"also in a Finalize, and though the binding must stay": {
			run: aFinalize, stored: items{binding("own", "r", "operator", "alice"), s},
			fails: failures{"delete Secret s": forbidden()},
			want:  rounds{"identify operator", "narrow RoleBinding own -alice", "delete Secret s: failed", "postpone RoleBinding own"},
		},
		"also those of a denied binding": {
			stored: items{binding("own", "r", "operator", "alice"), s}, members: items{binding("own", "r", "operator", "alice")},
			policy: denying("RoleBinding own"),
			want: rounds{
				"leave RoleBinding own: denied", "revoke RoleBinding own", "read RoleBinding own", "identify operator",
				"narrow RoleBinding own -alice", "delete Secret s", "delete RoleBinding own",
			},
		},
		"if they cannot, the release still follows": {
			stored: items{binding("own", "r", "operator", "alice"), s},
			fails:  failures{"narrow RoleBinding own": forbidden()},
			want:   rounds{"identify operator", "narrow RoleBinding own: failed", "delete Secret s", "delete RoleBinding own"},
		},
		"they stay while the binding may have been renamed": {
			stored: items{binding("own", "r", "operator", "alice"), s}, members: items{binding("new", "r", "alice")},
			fails: failures{"create RoleBinding new": busy()},
			want:  rounds{"create RoleBinding new: failed", "identify operator", "postpone Secret s", "postpone RoleBinding own"},
		},
		"without an answer no binding counts as its own": {
			stored: items{own, s}, operatorIsUnknown: true,
			want: rounds{"identify operator", "delete RoleBinding own", "delete Secret s"},
		},
		"it does not ask who it is for bindings and their roles alone": {
			stored: items{r, own},
			want:   rounds{"delete RoleBinding own", "delete Role r"},
		},
		"nor without a binding": {
			stored: items{r, s},
			want:   rounds{"delete Role r, delete Secret s"},
		},
	}.check(t)
}

func TestTheOperatorsOwnGrantStaysWhileAReleaseWithinItsReachFails(t *testing.T) {
	r, own := role("r"), binding("own", "r", "operator")
	scenarios{
		"in its namespace": {
			stored: items{r, own, secret("s")},
			fails:  failures{"delete Secret s": forbidden()},
			want:   rounds{"identify operator", "delete Secret s: failed", "postpone RoleBinding own", "postpone Role r"},
			ends:   results{"RoleBinding own": "Skipped: it grants the operator access that a failed release may need"},
		},
		"of that Namespace itself": {
			stored: items{own, namespace(home)},
			fails:  failures{"delete Namespace home": forbidden()},
			want:   rounds{"identify operator", "delete Namespace home: failed", "postpone RoleBinding own"},
		},
		"elsewhere, only for a ClusterRoleBinding": {
			stored: items{r, own, clusterBinding("own", "view", "operator"), secret("far/s")},
			fails:  failures{"delete Secret far/s": forbidden()},
			want:   rounds{"identify operator", "delete Secret far/s: failed", "delete RoleBinding own", "postpone ClusterRoleBinding own", "delete Role r"},
		},
		"or while a kind cannot be listed": {
			stored: items{own}, arrange: unlistable(kinds.Secret),
			want: rounds{"identify operator", "postpone RoleBinding own"}, summaryErr: "cannot list",
		},
	}.check(t)
}
