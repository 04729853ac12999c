package syncer

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
)

// Nothing is pruned while a member, as stored, uses it. Say that conf-1 becomes conf-2, and the server refuses the Deployment:
// that still mounts conf-1. A binding's role and accounts do not count, since revocation never waits.

// readUsers reads what may use an unwanted object, unless its write has shown it.
func readUsers(s *State) (steps []Step) {
	for _, c := range s.findUsers().unread {
		if !s.hasTaken(c, readUser) {
			steps = append(steps, Step{Call: c, Action: readUser})
		}
	}
	return steps
}

// users says which unwanted objects are in use.
type users struct {
	// of holds, by release, why its object must stay.
	of map[*Call]error
	// unread holds the Calls whose objects would have to be seen to know more.
	unread []*Call
}

// findUsers starts from the members, and from the unwanted objects that stay for now: the old name of a withheld Deployment
// needs its ConfigMap as long as it runs. What these keep may in turn use more, as a token Secret does its account.
func (s *State) findUsers() (u users) {
	var crds []*Call
	// usable holds, by namespace, the unwanted objects that content can refer to.
	usable := map[string][]*Call{}
	mayBeUsed := false
	for _, c := range s.releases {
		switch {
		case c.status != pending || c.Kind.Grants():
			continue
		case c.Kind.ID == kinds.CRD:
			crds = append(crds, c)
		case c.Kind.Stage() == kinds.Identities || c.Kind.Stage() == kinds.Inputs:
			usable[c.Key.Namespace] = append(usable[c.Key.Namespace], c)
		case !c.Kind.IsNamespace():
			continue
		}
		mayBeUsed = true
	}
	if !mayBeUsed || !s.isSync() {
		return u
	}

	u.of = map[*Call]error{}
	staying := slices.Clone(s.members)
	for _, c := range s.releases {
		if c.Outcome.Stop == plan.AtWithheld || !c.Kind.Grants() && s.whyWait(c) != "" {
			staying = append(staying, c)
		}
	}
	unread := sets.New[*Call]()
	noteUnread := func(c *Call) {
		if !unread.Has(c) && s.canReach(c) {
			unread.Insert(c)
			u.unread = append(u.unread, c)
		}
	}
	for i := 0; i < len(staying); i++ {
		user := staying[i]
		keep := func(release *Call, why string) {
			if release != nil && release != user && u.of[release] == nil {
				u.of[release] = errs.Errorf(nil, "it is not pruned while %s %s", user.name(), why)
				staying = append(staying, release)
			}
		}
		const usesIt = "uses it: keep it in the Set for as long, or stop using it"
		if s.mayExist(user) {
			keep(s.unwanted[uses.Namespace(user.Key.Namespace)], usesIt)
			for _, crd := range crds {
				if defines, known := s.mayDefine(crd, user.Kind); defines {
					keep(crd, usesIt)
					if !known {
						noteUnread(crd)
					}
				}
			}
		}

		nearby := usable[user.Key.Namespace]
		if len(nearby) == 0 || user.Kind.Grants() || !uses.RefersByContent(user.Kind) {
			continue
		}
		content, known := s.contentOf(user)
		for _, reference := range uses.Of(user.Kind, user.Key.Namespace, content) {
			keep(s.unwanted[reference.Key], usesIt)
		}
		if !known {
			noteUnread(user)
		}
		if read, _ := s.outcome(user, readUser); read.Err != nil && (user.found != notFound || errs.IsTransient(read.Err)) {
			for _, release := range nearby {
				keep(release, "may use it, and cannot be read ("+user.Kind.Explain(read.Err).Error()+")")
			}
		}
	}
	return u
}

// mayExist is false for a member that was neither found nor created.
func (s *State) mayExist(c *Call) bool {
	content, _ := s.contentOf(c)
	return content != nil || !c.Outcome.Absent && (c.lastSeen() != nil || c.found != notFound)
}

// contentOf returns the whole object that a Call leaves, which is nil if there is none.
func (s *State) contentOf(c *Call) (_ client.Object, known bool) {
	o := &c.Outcome
	if read, taken := s.outcome(c, readUser); taken {
		return read.Stored, read.Err == nil
	}
	wouldBeWritten := c.Intent == Ensure && c.Options.DryRun && o.Err == nil && !c.Options.MetadataOnly
	switch {
	case wouldBeWritten:
		return c.Desired, true
	case o.Absent:
		return nil, true
	case c.Kind.Form == kinds.MetadataOnly:
		return nil, false
	case c.Intent.releases() && kube.IsWhole(c.Kind, c.lastSeen()):
		return c.lastSeen(), true
	}
	return o.Stored, o.Stored != nil
}

// mayDefine reports whether the unwanted CRD is that of kind k. Until it has been read, any CRD of k's group may be.
func (s *State) mayDefine(crd *Call, k *kinds.Kind) (defines, known bool) {
	if _, group, _ := strings.Cut(crd.Key.Name, "."); group != k.GVK.Group {
		return false, true
	}
	content, _ := s.contentOf(crd)
	if content == nil {
		return true, false
	}
	defined, ok := uses.DefinitionOf(content)
	return !ok || defined.Kind == k.ID, true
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
