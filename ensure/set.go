package ensure

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// Set is all that one owner wants in one scope. Build one in each reconcile with [Ensurer.For], and end with
// [Set.Sync]. Its methods change it and return it, and it is not safe for concurrent use.
type Set struct {
	ensurer *Ensurer
	opts    *settings
	scope   string
	members []member
}

// member is an object that was added to a Set, or kept in it.
type member struct {
	call call
	obj  client.Object
	keep bool
	// err fails this member alone.
	err error
}

// For starts the Set of objects that owner wants. opts are defaults for its members. The Ensurer needs [Manages].
func (e *Ensurer) For(owner client.Object, opts ...Option) *Set {
	s := *e.settings(opts)
	if misplaced := s.given & (ownedBy | manages); misplaced != 0 && s.err == nil {
		s.err = misplaced.misplaced()
	}
	if !s.given.has(adoptMatching) {
		s.adopt = nil
	} else if s.adopt == nil || s.adopt.Empty() || s.adopt.String() == "" {
		s.refuse("%s was given an empty selector, which could take every object: select this Set's objects alone", adoptMatching)
	}
	OwnedBy(owner)(&s)
	s.given = 0
	return &Set{ensurer: e, opts: &s}
}

// Scope names the Set, so that an owner can have several. Each prunes only its own objects. Without a name, or with an
// empty one, the scope is [ownership.DefaultScope]. A Set is named once: call For again for the next.
func (s *Set) Scope(name string) *Set {
	if s.scope != "" && s.scope != name {
		s.settings().refuse("the Set is in scope %q already, so it cannot be in %q: call For once for each scope", s.scope, name)
	}
	if !utf8.ValidString(name) { // its claims would read back as another scope's
		s.settings().refuse("the scope %q is not valid UTF-8: correct it", name)
	}
	s.scope = name
	return s
}

// Add puts a copy of desired in the Set. Sync ensures it as [Ensurer.Ensure] would with opts, [OwnedBy] and [PruneStale].
func (s *Set) Add(desired client.Object, opts ...Option) *Set {
	m := member{obj: desired, call: call{intent: ensuring, opts: s.settings().with(opts)}}
	if u, ok := desired.(*unstructured.Unstructured); ok && u != nil {
		m.obj, m.err = copyUnstructured(u)
	} else if !object.IsNil(desired) {
		m.obj = object.Copy(desired)
	}
	s.members = append(s.members, m)
	return s
}

// Keep puts the object that obj names in the Set, for when it could not be computed this time. Sync leaves it as it is.
func (s *Set) Keep(obj client.Object) *Set {
	s.Add(obj)
	s.members[len(s.members)-1].keep = true
	return s
}

func (s *Set) settings() *settings {
	if s.opts == nil {
		s.opts = &settings{}
		s.opts.refuse("the Set was not made by Ensurer.For: use that")
	}
	return s.opts
}

// copyUnstructured returns obj itself, to be identified by, if it cannot be copied.
func copyUnstructured(obj *unstructured.Unstructured) (client.Object, error) {
	if obj.GetKind() == "" {
		return obj, nil
	}
	copied, err := kinds.Other(obj.GroupVersionKind(), false, kinds.Unstructured, nil).Normalise(obj)
	if err != nil {
		return obj, err
	}
	return copied, nil
}

// prepare returns the members as calls of h, and their keys. An error means that one of them cannot be identified, so
// that nothing can safely be pruned.
func (s *Set) prepare(h *plan.Holder, managed managedKinds) ([]member, sets.Set[kinds.Key], error) {
	co := s.ensurer.core
	members, wanted := slices.Clone(s.members), make(sets.Set[kinds.Key], len(s.members))
	var failures []error
	for i := range members {
		m := &members[i]
		c := &m.call
		c.holder = h
		err := co.identify(c, m.obj)
		if err == nil {
			if managed.find(c.kind.ID) == nil {
				err = errs.Errorf(ErrInvalid, "its kind is not among those given to %s, so it could never be pruned: add it there", manages)
			} else if wanted.Has(c.objectKey()) {
				err = errs.Errorf(ErrInvalid, "it is in the Set twice: merge the two, or rename one")
			}
			wanted.Insert(c.objectKey())
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("member %d of the Set of %s: %w", i+1, h.Owner, c.failed(err).Err))
			continue
		}
		if misplaced := c.opts.given & (ownedBy | dryRun); misplaced != 0 {
			c.opts, m.err = s.opts, misplaced.misplaced()
		}
		m.err = cmp.Or(m.err, c.opts.err)
		if m.err == nil && !m.keep {
			c.request, m.err = co.ensureRequest(c, m.obj)
		}
	}
	return members, wanted, errors.Join(failures...)
}

func (s *Set) scopeName() string { return cmp.Or(s.scope, ownership.DefaultScope) }
