package syncer

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestNothingIsPrunedWhileAMemberAsStoredUsesIt(t *testing.T) {
	old, user := configMap("old"), pod("p", "config:old")
	stays := func(used item, reference, name string) scenario {
		return scenario{
			stored: items{used, pod("p", reference)}, members: items{pod("p", reference)},
			want: rounds{"leave " + name + ": withheld"},
			ends: results{name: "Skipped: it is not pruned while Pod home/p uses it"},
		}
	}
	scenarios{
		"a ConfigMap":           stays(configMap("x"), "config:x", "ConfigMap x"),
		"an optional ConfigMap": stays(configMap("x"), "optional:x", "ConfigMap x"),
		"a Secret":              stays(secret("x"), "secret:x", "Secret x"),
		"a volume claim":        stays(volumeClaim("x"), "claim:x", "PersistentVolumeClaim x"),
		"an account":            stays(account("x"), "sa:x", "ServiceAccount x"),
		"what others have added to the member counts": {
			stored: items{account("a"), pod("p", "sa:a")}, members: items{pod("p")},
			want: rounds{"leave ServiceAccount a: withheld"},
		},
		"it goes once the member has been rewritten": {
			stored: items{old, user}, members: items{configMap("new"), pod("p", "config:new")},
			want: rounds{"create ConfigMap new", "patch Pod p", "delete ConfigMap old"},
		},
		"it stays if that was refused, and others go": {
			stored:  items{old, user, configMap("unused"), configMap("far/old")},
			members: items{configMap("new"), pod("p", "config:new")},
			fails:   failures{"patch Pod p": forbidden()},
			want:    rounds{"create ConfigMap new", "patch Pod p: failed", "read Pod p", "delete ConfigMap far/old, leave ConfigMap old: withheld, delete ConfigMap unused"},
		},
		"a member whose write has not shown it is read": {
			stored: items{old, user}, members: items{pod("p").invalid()},
			want: rounds{"leave Pod p: failed", "read Pod p", "leave ConfigMap old: withheld"},
		},
		"so is a kept one": {
			stored: items{old, user, configMap("unused")}, members: items{user.kept()},
			want: rounds{"read Pod p", "leave ConfigMap old: withheld, delete ConfigMap unused"},
		},
		"but not if nothing that it could use is unwanted in its namespace": {
			stored: items{configMap("far/old"), service("s"), role("r"), user}, members: items{user.kept()},
			want: rounds{"delete ConfigMap far/old, delete Role r, delete Service s"},
		},
		"nor one of a kind that uses nothing": {
			stored: items{old, service("s")}, members: items{service("s").kept()},
			want: rounds{"delete ConfigMap old"},
		},
		"nor one where no clean-up looks": {
			stored: items{configMap("uncovered/old")}, members: items{pod("uncovered/p").misplaced()},
			want: rounds{"leave Pod uncovered/p: failed", "delete ConfigMap uncovered/old"},
		},
		"a held member that cannot be read may use anything in its namespace": {
			stored: items{secret("s"), service("s"), secret("far/s"), user}, members: items{user.kept()},
			fails: failures{"read Pod p": forbidden()},
			want:  rounds{"read Pod p: failed", "delete Secret far/s, leave Secret s: withheld, delete Service s"},
			ends:  results{"Secret s": "Skipped: Pod home/p may use it, and cannot be read"},
		},
		"one that was never written uses nothing": {
			stored: items{old}, members: items{user.kept()},
			fails: failures{"read Pod p": forbidden()},
			want:  rounds{"read Pod p: failed", "delete ConfigMap old"},
		},
		"unless the failure is transient": {
			stored: items{old}, members: items{user.kept()},
			fails:      failures{"read Pod p": busy()},
			want:       rounds{"read Pod p: failed", "leave ConfigMap old: withheld"},
			summaryErr: "Pod home/p: busy",
		},
		"a member that could not be created uses nothing": {
			stored: items{old}, members: items{user},
			fails: failures{"create Pod p": forbidden()},
			want:  rounds{"create Pod p: failed", "delete ConfigMap old"},
		},
		"what stays keeps what it uses": {
			stored: items{account("a"), token("t", "a"), pod("p", "secret:t")}, members: items{pod("p", "secret:t")},
			want: rounds{"read Secret t", "leave Secret t: withheld, leave ServiceAccount a: withheld"},
			ends: results{"ServiceAccount a": "Skipped: while Secret home/t uses it"},
		},
		"so does the old name of a withheld member": {
			stored: items{old, user}, members: items{configMap("new").invalid(), pod("renamed", "config:new")},
			want: rounds{"leave ConfigMap new: failed", "leave Pod renamed: withheld", "postpone Pod p", "read Pod p", "leave ConfigMap old: withheld"},
		},
		"and an object whose release is yet to be postponed": {
			stored: items{account("a"), token("t", "a")}, arrange: func(s *State) { s.Unscoped = sets.New(kinds.Secret.ID) },
			want: rounds{"read Secret t", "postpone Secret t, leave ServiceAccount a: withheld"},
		},
		"an unwanted user that goes keeps nothing": {
			stored: items{old, user},
			want:   rounds{"delete Pod p", "delete ConfigMap old"},
		},
		"one that cannot be deleted does": {
			stored: items{old, user},
			fails:  failures{"delete Pod p": forbidden()},
			want:   rounds{"delete Pod p: failed", "read Pod p", "leave ConfigMap old: withheld"},
		},
		"but not in a Finalize": {
			run: aFinalize, stored: items{old, user, namespace(home)},
			fails: failures{"delete Pod p": forbidden()},
			want:  rounds{"delete Pod p: failed", "delete ConfigMap old", "delete Namespace home"},
		},
		"a foreign object of a member's name keeps nothing": {
			stored: items{old, user.foreign()}, members: items{user},
			want: rounds{"leave Pod p: failed", "delete ConfigMap old"},
		},
		"nor does one that is kept": {
			stored: items{old, user.foreign()}, members: items{user.kept()},
			want: rounds{"read Pod p", "delete ConfigMap old"},
		},
		"but a kept one from before the claims does": {
			stored: items{old, user.controlled()}, members: items{user.kept()},
			want: rounds{"read Pod p", "leave ConfigMap old: withheld"},
		},
		"a Secret is read only for the sake of an account": {
			stored: items{old, token("kept", "b")}, members: items{token("kept", "b").kept()},
			want: rounds{"delete ConfigMap old"},
		},
		"a dry run goes by what would be stored": {
			stored: items{old, configMap("next"), user}, members: items{pod("p", "config:next")}, dryRun: true,
			want: rounds{"patch Pod p", "leave ConfigMap next: withheld, delete ConfigMap old"},
		},
		"which with MetadataOnly is what is stored": {
			stored: items{old, user}, members: items{pod("p").edited().metadataOnly()}, dryRun: true,
			want: rounds{"patch Pod p", "read Pod p", "leave ConfigMap old: withheld"},
		},
		"an object in use is released if it is retained": {
			stored: items{old.retained(), user}, members: items{user},
			want: rounds{"patch ConfigMap old as retained"},
		},
		"or left to another sharer with all its data": {
			stored: items{configMap("old", "k").shared(), configMap("old", "k").shared().of("other"), user}, members: items{user},
			want: rounds{"patch ConfigMap old"},
		},
		"but not if it would lose a key": {
			stored: items{configMap("old", "k").shared(), old.shared().of("other"), user}, members: items{user},
			want: rounds{"leave ConfigMap old: withheld"},
		},
		"a binding's role and account go, since revocation never waits": {
			stored: items{role("r"), account("a"), binding("b", "r", "sa:a")}, members: items{binding("b", "r", "sa:a")},
			want: rounds{"delete Role r, delete ServiceAccount a"},
		},
	}.check(t)
}

func TestAContainerIsNotPrunedWhileAMemberIsInIt(t *testing.T) {
	ns, inside, widgets, w := namespace("far"), configMap("far/c"), crd("Widget"), widget("w")
	scenarios{
		"a Namespace": {
			stored: items{ns, namespace("empty")}, members: items{inside},
			want: rounds{"create ConfigMap far/c", "delete Namespace empty, leave Namespace far: withheld"},
			ends: results{"Namespace far": "Skipped: while ConfigMap far/c uses it"},
		},
		"with a kept member": {
			stored: items{ns, inside}, members: items{inside.kept()},
			want: rounds{"leave Namespace far: withheld"},
		},
		"with a binding": {
			stored: items{ns, binding("far/b", "view")}, members: items{binding("far/b", "view")},
			want: rounds{"leave Namespace far: withheld"},
		},
		"with an unwanted object whose release is postponed": {
			stored: items{ns, inside}, members: items{secret("far/new")},
			fails: failures{"create Secret far/new": busy()},
			want:  rounds{"create Secret far/new: failed", "postpone ConfigMap far/c", "leave Namespace far: withheld"},
		},
		"not with a member that does not exist": {
			stored: items{ns}, members: items{inside, secret("far/kept").kept()},
			fails: failures{"create ConfigMap far/c": forbidden()},
			want:  rounds{"create ConfigMap far/c: failed", "read Secret far/kept", "delete Namespace far"},
		},
		"with a kept member that no list has shown": {
			stored: items{ns, inside.unlisted()}, members: items{inside.kept()},
			want: rounds{"read ConfigMap far/c", "leave Namespace far: withheld"},
		},
		"with one that cannot be read": {
			stored: items{ns}, members: items{inside.kept()},
			fails: failures{"read ConfigMap far/c": forbidden()},
			want:  rounds{"read ConfigMap far/c: failed", "leave Namespace far: withheld"},
		},
		"with an unwanted object that could not be deleted": {
			stored: items{ns, inside},
			fails:  failures{"delete ConfigMap far/c": forbidden()},
			want:   rounds{"delete ConfigMap far/c: failed", "leave Namespace far: withheld"},
		},
		"a retained Namespace is released": {
			stored: items{ns.retained(), inside}, members: items{inside},
			want: rounds{"patch Namespace far as retained"},
		},
		"a CRD, but not another of its group": {
			stored: items{widgets, crd("Gadget"), w}, members: items{w},
			want: rounds{"read CRD gadgets.x.io, read CRD widgets.x.io", "delete CRD gadgets.x.io, leave CRD widgets.x.io: withheld"},
		},
		"one of another group is not read": {
			stored: items{widgets.listedAsMetadata(), inside}, members: items{inside},
			want: rounds{"delete CRD widgets.x.io"},
		},
	}.check(t)
}
