package ensure

import (
	"cmp"
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// member is an object that was added to a Set, or kept in it.
type member struct {
	call call
	obj  client.Object
	keep bool
	// err fails this member alone. One that is unidentified names no object, and has its Result from the start.
	err          error
	unidentified bool
	// sameAs is an earlier member that names the same object, and stands for this one.
	sameAs *member
	// mayWant is the subjects of members that name this binding and differ.
	mayWant []rbacv1.Subject

	// denied says that a policy has refused it, and judged that a kept member has had its turn with the policies.
	denied, judged bool
	// lostSubject says why a binding is written without one of the subjects that it was given.
	lostSubject error

	// awaitsFinalizer says that its Result is not reported until the owner has been given the finalizer.
	awaitsFinalizer bool

	// result has no Operation until the member has had its turn.
	result Result
}

// prepare makes calls of the Set's members.
func (r *syncRun) prepare(s *Set, managed managedKinds) {
	cl, copies := r.cleanup, make([]member, len(s.members))
	r.given, r.members = copies, make([]*member, 0, len(copies))
	for i, given := range s.members {
		m := &copies[i]
		c := &m.call
		m.obj, m.keep, m.err = given.obj, given.keep, given.err
		c.opts, c.holder, c.guard = given.opts, cl.holder, cl.guard
		err := r.core.identify(c, m.obj)
		if err != nil && errors.Is(err, ErrInvalid) {
			m.result, cl.incomplete = c.failed(err), true
			m.result.Err = fmt.Errorf("member %d of the Set of %s: %w", i+1, cl.holder.Owner, m.result.Err)
			m.unidentified = true
			continue
		}
		if err != nil {
			m.err, cl.unsure = err, cl.unsure.Union(sets.New(c.kind.ID))
		}
		r.prepareRequest(m, s.opts, managed.find(c.kind.ID) != nil)
		r.members = append(r.members, m)
		if first := r.byKey[c.objectKey()]; first != nil {
			first.collapse(m)
		} else {
			r.byKey[c.objectKey()] = m
		}
	}
}

// prepareRequest gives an identified member its request, or its error, or both: a binding that may not be written still loses
// its stale subjects.
func (r *syncRun) prepareRequest(m *member, defaults *settings, isManaged bool) {
	c := &m.call
	if misplaced := c.opts.given & (ownedBy | dryRun | succeeds | adoptControlled | inNamespaces | concurrency); misplaced != 0 {
		c.opts, m.err = defaults.withPolicies(c.opts), misplaced.misplaced()
	}
	m.err = cmp.Or(m.err, r.core.checkNamespace(c))
	c.live = !isManaged // a cache would start an informer, for which the operator may have no permission
	switch {
	case m.err != nil || m.keep:
	case !isManaged:
		m.err = errs.Errorf(ErrInvalid, "its kind is not among those given to %s, so it could never be pruned: add it there", manages)
	default:
		if c.request, m.err = r.core.ensureRequest(c, m.obj); m.err == nil {
			m.err = c.checkReach()
		}
	}
}

// collapse makes m stand for a later member that names the same object. If the two differ, nobody can tell which is
// meant, so the object is left as it is.
func (m *member) collapse(duplicate *member) {
	duplicate.sameAs = m
	if duplicate.call.opts.given.has(allow) {
		m.call.opts = m.call.opts.withPolicies(m.call.opts, duplicate.call.opts)
	}
	if !m.wantsTheSame(duplicate) {
		m.err = errs.Errorf(ErrInvalid, "it is in the Set twice, and the two differ: merge them, or rename one")
		for _, c := range []*call{&m.call, &duplicate.call} {
			if c.desired != nil {
				m.mayWant = append(m.mayWant, c.kind.Read(c.desired).Subjects...)
			}
		}
		m.call.desired, m.call.request = nil, nil
		if duplicate.call.retained { // in doubt, nothing is lost
			m.call.opts = duplicate.call.opts.withPolicies(m.call.opts)
		}
		return
	}
	// Functions cannot be compared, so both run.
	first, _ := m.call.request.(*plan.Ensure)
	if second, ok := duplicate.call.request.(*plan.Ensure); ok && first != nil && first.MergeWith != nil && second.MergeWith != nil {
		mergeFirst := first.MergeWith
		first.MergeWith = func(live, desired client.Object) error {
			if err := mergeFirst(live, object.Copy(desired)); err != nil {
				return err
			}
			return second.MergeWith(live, desired)
		}
	}
}

func (m *member) wantsTheSame(other *member) bool {
	a, b := &m.call, &other.call
	switch {
	case m.keep || other.keep:
		return m.keep == other.keep && m.err == nil
	case a.desired == nil || b.desired == nil || !a.kind.SameForm(b.kind) || !a.opts.wantTheSame(b.opts):
		return false
	case a.kind.Form != kinds.BuiltIn:
		return equality.Semantic.DeepEqual(a.desired, b.desired)
	}
	first, second := a.kind.Read(a.desired), b.kind.Read(b.desired)
	return len(fields.Diff(&first, &second)) == 0 && (first.CheckRules() == nil) == (second.CheckRules() == nil)
}
