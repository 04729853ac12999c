package syncer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
)

// A Sync prunes nothing while a member, as stored, uses it. Say that conf-1 becomes conf-2, and the server refuses the Deployment:
// that still mounts conf-1. A binding's role and accounts do not count, since revocation never waits.

// readUsers reads what may use an unwanted object, unless its write has shown that it is as desired.
func readUsers(s *State) (steps []Step) {
	for _, c := range s.findUsage().unread {
		steps = append(steps, Step{Call: c, Action: readUser})
	}
	return steps
}

// unreadUsers returns the transient failures of readUsers. They postpone pruning, and only an error has the Sync tried again.
func (s *State) unreadUsers() (failures []error) {
	for _, calls := range [...][]*Call{s.members, s.releases} {
		for _, c := range calls {
			if read, taken := s.outcome(c, readUser); taken && errs.IsTransient(read.Err) {
				failures = append(failures, c.explain(read.Err))
			}
		}
	}
	return failures
}

// usage says which unwanted objects are in use.
type usage struct {
	*State
	// inUse holds, by release, why its object must stay.
	inUse map[*Call]error
	// unread holds the Calls whose objects must be read to know more, each once.
	unread   []*Call
	isUnread sets.Set[*Call]

	// referable holds, by namespace, the pending releases that content can refer to, and unwantedCRDs those of CRDs.
	referable    map[string][]*Call
	unwantedCRDs []*Call
	// users holds the Calls whose objects stay, and have yet to be looked at.
	users []*Call
}

// findUsage starts from the members, and from the unwanted objects that stay for now: the old name of a withheld Deployment
// needs its ConfigMap as long as it runs. What these keep may in turn use more, as a token Secret does its account.
func (s *State) findUsage() *usage {
	u := &usage{State: s}
	if !s.isSync() || !slices.ContainsFunc(s.releases, mayBeUsed) {
		return u
	}
	u.inUse, u.isUnread, u.referable = map[*Call]error{}, sets.New[*Call](), map[string][]*Call{}
	u.users = slices.Clone(s.members)
	for _, c := range s.releases {
		waits := c.status == pending && s.whyWait(c) != ""
		switch {
		case c.Kind.Grants():
		case waits || c.status == stillHeld:
			u.users = append(u.users, c)
		case !mayBeUsed(c) || c.Kind.IsNamespace():
		case c.Kind.ID == kinds.CRD:
			u.unwantedCRDs = append(u.unwantedCRDs, c)
		default:
			u.referable[c.Key.Namespace] = append(u.referable[c.Key.Namespace], c)
		}
	}
	for _, unlisted := range s.gaps.Transient {
		u.protectFromUnlisted(unlisted)
	}
	for len(u.users) > 0 {
		user := u.users[0]
		u.users = u.users[1:]
		u.findContainersOf(user)
		u.findReferencesOf(user)
	}
	return u
}

// mayBeUsed reports whether c is yet to release an object of a kind that others use.
func mayBeUsed(c *Call) bool {
	return c.status == pending && !c.Kind.Grants() && c.Kind.Stage() != kinds.Rest
}

// findContainersOf keeps the Namespace and the CRD of user, which would take it along. Only a read can show that a member which
// was kept or has failed does not exist: it may have been retained, or be of a kind that is not listed.
func (u *usage) findContainersOf(user *Call) {
	var containers []*Call
	if namespace := u.unwanted[uses.Namespace(user.Key.Namespace)]; namespace != nil {
		containers = append(containers, namespace)
	}
	for _, crd := range u.unwantedCRDs {
		if u.mayDefine(crd, user.Kind) {
			containers = append(containers, crd)
		}
	}
	if len(containers) == 0 || user.Kind.CheckKey(user.Key) != nil {
		return
	}
	if user.Outcome.Stored == nil && user.found == notFound {
		if content, known := u.contentOf(user); known && len(content) == 0 {
			return
		}
	}
	for _, container := range containers {
		u.protect(container, user)
	}
}

// mayDefine reports whether the unwanted CRD is that of kind k. Until it has been read, any CRD of k's group may be.
func (u *usage) mayDefine(crd *Call, k *kinds.Kind) bool {
	if _, group, _ := strings.Cut(crd.Key.Name, "."); group != k.GVK.Group {
		return false
	}
	content, _ := u.contentOf(crd)
	if len(content) == 0 {
		return true
	}
	defined, ok := uses.DefinitionOf(content[0])
	return !ok || defined.Kind == k.ID
}

// findReferencesOf keeps what the content of user refers to, and all that it might if it cannot be read.
func (u *usage) findReferencesOf(user *Call) {
	candidates := u.referable[user.Key.Namespace]
	if !slices.ContainsFunc(candidates, func(c *Call) bool { return mayReferTo(user.Kind, c.Kind) }) || user.isForeign() {
		return
	}
	content, _ := u.contentOf(user)
	for _, version := range content {
		if user.keepsForeign(version) {
			return
		}
		for _, reference := range uses.Of(user.Kind, user.Key.Namespace, version) {
			if release := u.unwanted[reference.Key]; release != nil {
				u.protect(release, user)
			}
		}
	}
	read, _ := u.outcome(user, readUser)
	if read.Err == nil || user.found == notFound && !errs.IsTransient(read.Err) {
		return
	}
	for _, release := range candidates {
		if u.inUse[release] == nil && mayReferTo(user.Kind, release.Kind) {
			u.inUse[release] = errs.Errorf(nil, "it is not pruned while %s may use it, and cannot be read: %v", user.name(), user.Kind.Explain(read.Err))
			u.users = append(u.users, release)
		}
	}
}

// protectFromUnlisted keeps all that an unwanted workload might use, if its kind could not be listed: that workload stays too.
func (u *usage) protectFromUnlisted(k *kinds.Kind) {
	if !uses.RunsPods(k) {
		return
	}
	for _, candidates := range u.referable {
		for _, release := range candidates {
			u.inUse[release] = errs.Errorf(nil, "it is not pruned while a %s may use it, and those cannot be listed: try again", k.GVK.Kind)
			u.users = append(u.users, release)
		}
	}
}

func mayReferTo(user, used *kinds.Kind) bool {
	return uses.RunsPods(user) || user.ID == kinds.Secret.ID && used.ID == kinds.ServiceAccount.ID
}

// isForeign reports whether another's object has the name of this member. What that refers to is not the Set's concern, and
// its author must not be able to keep the Set's Secrets from being pruned.
func (c *Call) isForeign() bool {
	return c.found == notFound && c.Outcome.Stop != plan.AtWithheld && errors.Is(c.Outcome.Err, errs.ErrNotOwned)
}

// keepsForeign is isForeign for a kept member, which has had no write to tell.
func (c *Call) keepsForeign(stored client.Object) bool {
	return c.Intent == Keep && c.found == notFound && !c.Holder.MayHold(stored) && !c.Holder.Controls(stored)
}

func (u *usage) protect(release, user *Call) {
	if release != user && u.inUse[release] == nil {
		u.inUse[release] = errs.Errorf(nil, "it is not pruned while %s uses it: mend that one if it has failed, or else add this one to the Set", user.name())
		u.users = append(u.users, release)
	}
}

// contentOf returns the versions of the object that c leaves, which are none if there is no object. If they are not known, it asks
// for a read. A cache's copy alone will not do, since a transform may have dropped the pod template.
func (u *usage) contentOf(c *Call) (versions []client.Object, known bool) {
	o := &c.Outcome
	read, wasRead := u.outcome(c, readUser)
	isAsDesired := c.Intent == Ensure && o.Err == nil && !c.Options.MetadataOnly
	switch {
	case wasRead && read.Stored != nil:
		return []client.Object{read.Stored}, true
	case wasRead:
		return nil, read.Err == nil
	case isAsDesired && (c.Options.DryRun || o.Stored == nil):
		return []client.Object{c.Desired}, true
	case isAsDesired: // others may have added a sidecar, with references of its own
		return []client.Object{c.Desired, o.Stored}, true
	case o.Absent:
		return nil, true
	}
	if !u.isUnread.Has(c) && u.canReach(c) {
		u.isUnread.Insert(c)
		u.unread = append(u.unread, c)
	}
	return nil, false
}

// keepInUse is the veto of the release of an object that is in use. It lets a release pass that takes nothing from the user, as
// when it retains the object, or leaves it to other sharers.
func keepInUse(k *kinds.Kind, inUse *plan.Withheld) writer.Veto {
	return func(_ context.Context, live client.Object, d plan.Decision) error {
		if d.Op == plan.Delete {
			return inUse.Err
		}
		if d.Op == plan.Write && k.Body == kinds.Data {
			before, after := k.Read(live), k.Read(d.Next)
			if slices.ContainsFunc(fields.Diff(&before, &after), func(c fields.Change) bool { return c.Entry.Field == record.Data }) {
				return inUse.Err
			}
		}
		return nil
	}
}
