package ensure

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	// err fails this member alone.
	err error
	// sameAs is an earlier member that names the same object, and stands for this one.
	sameAs *member
	// mayWant is the subjects of members that name this binding and differ.
	mayWant []rbacv1.Subject

	// denied says that a policy has refused it, and judged that a kept member has had its turn with the policies.
	denied, judged bool
	// lostSubject says why a binding is written without one of the subjects that it was given.
	lostSubject error

	// result has no Operation until the member has had its turn.
	result Result
}

// prepare returns the members as calls of h, and the first for each object. An error means that one of them cannot be
// identified, so that nothing can safely be pruned.
func (s *Set) prepare(h *plan.Holder, managed managedKinds) ([]*member, map[kinds.Key]*member, error) {
	co, copies := s.ensurer.core, make([]member, len(s.members))
	members, byKey := make([]*member, len(copies)), make(map[kinds.Key]*member, len(copies))
	var failures []error
	for i, given := range s.members {
		m := &copies[i]
		c := &m.call
		m.obj, m.keep, m.err, c.opts = given.obj, given.keep, given.err, given.opts
		members[i], c.holder = m, h
		err := co.identify(c, m.obj)
		if err == nil && managed.find(c.kind.ID) == nil {
			err = errs.Errorf(ErrInvalid, "its kind is not among those given to %s, so it could never be pruned: add it there", manages)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("member %d of the Set of %s: %w", i+1, h.Owner, c.failed(err).Err))
			continue
		}
		if misplaced := c.opts.given & (ownedBy | dryRun | succeeds | adoptControlled | inNamespaces | concurrency); misplaced != 0 {
			c.opts, m.err = s.opts.withPolicies(c.opts.policies), misplaced.misplaced()
		}
		m.err = cmp.Or(m.err, co.checkNamespace(c))
		if m.err == nil && !m.keep {
			c.request, m.err = co.ensureRequest(c, m.obj)
		}
		if first := byKey[c.objectKey()]; first != nil {
			first.collapse(m)
		} else {
			byKey[c.objectKey()] = m
		}
	}
	return members, byKey, errors.Join(failures...)
}

// collapse makes m stand for a later member that names the same object. If the two differ, nobody can tell which is
// meant, so the object is left as it is.
func (m *member) collapse(duplicate *member) {
	duplicate.sameAs = m
	if duplicate.call.opts.given.has(allow) {
		m.call.opts = m.call.opts.withPolicies(slices.Concat(m.call.opts.policies, duplicate.call.opts.policies))
	}
	if !m.wantsTheSame(duplicate) {
		m.err = errs.Errorf(ErrInvalid, "it is in the Set twice, and the two differ: merge them, or rename one")
		for _, c := range []*call{&m.call, &duplicate.call} {
			if c.desired != nil {
				m.mayWant = append(m.mayWant, c.kind.Read(c.desired).Subjects...)
			}
		}
		m.call.desired, m.call.request = nil, nil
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
