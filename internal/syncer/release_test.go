package syncer

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestReleasesGoByRank(t *testing.T) {
	all := items{
		crd("Widget"), namespace("n"), service("s"), pod("p"), secret("b"), secret("a"), secret("far/z"), account("a"), role("r"),
		binding("b", "r", "alice"), clusterBinding("b", "view", "alice"),
	}
	inOrder := rounds{
		"identify operator", "delete ClusterRoleBinding b, delete RoleBinding b", "delete Pod p",
		"delete Role r, delete Secret far/z, delete Secret a, delete Secret b, delete Service s, delete ServiceAccount a",
		"delete CRD widgets.x.io, delete Namespace n",
	}
	scenarios{
		"in a Sync":     {stored: all, want: inOrder},
		"in a Finalize": {stored: all, want: inOrder, run: aFinalize},
		"in a sweep":    {stored: all, want: inOrder, run: aSweep},
		"a sweep releases an object for one owner in each round": {
			run:    aSweep,
			stored: items{binding("b", "view", "ann").shared().of("a"), binding("b", "view", "bob").shared().of("b"), binding("other", "view").of("b")},
			want:   rounds{"patch RoleBinding b -ann, delete RoleBinding other", "delete RoleBinding b"},
			ends:   results{"a's RoleBinding b": "Patched", "b's RoleBinding b": "Deleted"},
		},
		"a sweep that could not read a binding revokes nothing, since its owner may be back": {
			run: aSweep, stored: items{binding("b", "view", "ann").shared()},
			fails: failures{"read RoleBinding b": forbidden()},
			want:  rounds{"leave RoleBinding b: failed"},
		},
		"a release that has nothing to do is not reported": {
			stored: items{secret("s").terminating()},
			ends:   results{"Secret s": "unreported"},
		},
	}.check(t)
}

func TestPruningWaitsOnlyForWhatMayBeItsNewName(t *testing.T) {
	old := items{binding("old", "view", "alice"), role("old"), secret("old"), secret("far/old")}
	after := func(failure error, member item, name string, want ...string) scenario {
		return scenario{
			stored: old, members: items{member}, fails: failures{"create " + name: failure},
			want: append(rounds{"create " + name + ": failed", "identify operator"}, want...),
		}
	}
	scenarios{
		"after a transient failure of a Secret, what grants still goes": after(busy(), secret("new"), "Secret new",
			"delete RoleBinding old", "delete Role old, delete Secret far/old, postpone Secret old"),
		"after that of a role, bindings do": after(busy(), role("new"), "Role new",
			"delete RoleBinding old", "postpone Role old, delete Secret far/old, postpone Secret old"),
		"after that of a binding, nothing there does": after(busy(), binding("new", "view"), "RoleBinding new",
			"postpone RoleBinding old", "postpone Role old, delete Secret far/old, postpone Secret old"),
		"a lasting failure postpones nothing": after(forbidden(), binding("new", "view"), "RoleBinding new",
			"delete RoleBinding old", "delete Role old, delete Secret far/old, delete Secret old"),
		"a binding that a transient failure withholds counts as failed, and a later Secret does not undo that": {
			stored: old[:1], members: items{role("new"), binding("new", "new", "alice"), secret("new")},
			fails: failures{"create Role new": busy(), "create Secret new": busy()},
			want:  rounds{"create Role new: failed", "leave RoleBinding new: withheld", "create Secret new: failed", "postpone RoleBinding old"},
			ends:  results{"RoleBinding old": "Skipped: failed there with a transient error"},
		},
		"while a member cannot be identified, others are written, and only roles and bindings go": {
			stored: old.and(binding("b", "view", "dropped")), members: items{binding("b", "view")}, arrange: incomplete,
			want: rounds{"patch RoleBinding b -dropped", "identify operator", "delete RoleBinding old", "delete Role old, postpone Secret far/old, postpone Secret old"},
			ends: results{"Secret old": "Skipped: could not be identified"},
		},
		"while its scope is unknown, its kind stays": {
			stored:  items{widget("old"), secret("old")},
			arrange: func(s *State) { s.Unscoped = sets.New(widget("").kind.ID) },
			want:    rounds{"delete Secret old, postpone Widget old"},
		},
	}.check(t)
}

func TestARoleStaysWhileABindingMayReferToIt(t *testing.T) {
	r, b := role("r"), binding("b", "r", "alice")
	scenarios{
		"its binding cannot be deleted": {
			stored: items{r, b, role("far/r"), binding("far/b", "r", "alice")},
			fails:  failures{"delete RoleBinding b": busy()},
			want:   rounds{"delete RoleBinding far/b, delete RoleBinding b: failed", "delete Role far/r, postpone Role r"},
			ends:   results{"RoleBinding b": "Failed", "Role r": "Skipped: a binding that may refer to it has not been released"},
		},
		"a binding cannot be read, and may have any role": {
			stored: items{role("other"), b.listedAsMetadata()},
			fails:  failures{"read RoleBinding b": busy()},
			want:   rounds{"read RoleBinding b: failed", "identify operator", "leave RoleBinding b: failed", "postpone Role other"},
		},
		"bindings cannot be listed": {
			stored: items{r, account("a")}, arrange: unlistable(kinds.RoleBinding),
			want: rounds{"postpone Role r, delete ServiceAccount a"}, summaryErr: "cannot list",
		},
		"not if another kind cannot": {
			stored: items{r}, arrange: unlistable(kinds.Secret),
			want: rounds{"delete Role r"}, summaryErr: "cannot list",
		},
		"a sharer that cannot leave still revokes": {
			stored: items{b.shared(), binding("b", "r", "theirs").shared().of("other")},
			fails:  failures{"patch RoleBinding b": forbidden()},
			want:   rounds{"patch RoleBinding b: failed", "revoke RoleBinding b -alice"},
		},
	}.check(t)
}

func TestAClaimThatMayBeForgedDoesNotHoldUpItsOwner(t *testing.T) {
	r, b := role("far/r"), binding("far/b", "r", "alice")
	roleIsMissing := apierrors.NewNotFound(schema.GroupResource{Group: "rbac.authorization.k8s.io", Resource: "roles"}, "r")
	scenarios{
		"a refused release is skipped, after its subjects have gone": {
			stored: items{r, b.unproven()},
			fails:  failures{"delete RoleBinding far/b": forbidden()},
			want:   rounds{"check owner", "delete RoleBinding far/b: failed", "revoke RoleBinding far/b -alice", "delete Role far/r"},
			ends:   results{"RoleBinding far/b": "Skipped: may be forged"},
		},
		"so is one for want of the binding's role": {
			stored: items{b.unproven()},
			fails:  failures{"delete RoleBinding far/b": roleIsMissing},
			want:   rounds{"check owner", "delete RoleBinding far/b: failed", "revoke RoleBinding far/b -alice"},
			ends:   results{"RoleBinding far/b": "Skipped: may be forged"},
		},
		"a transient failure is one": {
			stored: items{r.unproven()},
			fails:  failures{"delete Role far/r": busy()},
			want:   rounds{"check owner", "delete Role far/r: failed"},
			ends:   results{"Role far/r": "Failed"},
		},
		"so is a refusal where the claim is proven": {
			stored: items{r},
			fails:  failures{"delete Role far/r": forbidden()},
			want:   rounds{"delete Role far/r: failed"},
			ends:   results{"Role far/r": "Failed"},
		},
		"data out of the owner's reach is left without a Result": {
			stored: items{secret("far/s").unproven(), secret("s").unproven()},
			want:   rounds{"check owner", "leave Secret far/s: denied, delete Secret s"},
			ends:   results{"Secret far/s": "unreported"},
		},
		"which Finalize gives": {
			run: aFinalize, stored: items{secret("far/s").unproven()},
			want: rounds{"check owner", "leave Secret far/s: denied"},
			ends: results{"Secret far/s": "Skipped: the owner may not write there"},
		},
	}.check(t)
}
