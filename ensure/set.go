package ensure

import (
	"maps"
	"unicode/utf8"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// Set is all that one owner wants in one scope. Build one in each reconcile with [Ensurer.For], and end with
// [Set.Sync]. Its methods change it and return it, and it is not safe for concurrent use.
type Set struct {
	ensurer *Ensurer
	opts    *settings
	scope   string
	members []added
	copier  kinds.Copier
}

// added is what Add or Keep was given. Each Sync makes a syncer.Call of it.
type added struct {
	obj  client.Object
	opts *settings
	keep bool
	// uncopied marks an Unstructured whose own DeepCopy would panic. opts has the error.
	uncopied bool
}

// For starts the Set of objects that owner wants. opts are defaults for its members. The Ensurer needs [Manages].
func (e *Ensurer) For(owner client.Object, opts ...Option) *Set {
	s := *e.settings(opts)
	s.forbid(ownedBy | manages | inNamespaces)
	if s.given.has(adoptMatching) && selectsAll(s.options.Adopt) {
		s.refuse("%s was given an empty selector, which could take every object: select this Set's objects alone", adoptMatching)
	}
	OwnedBy(owner)(&s)
	s.given = 0
	return &Set{ensurer: e, opts: &s}
}

func selectsAll(selector labels.Selector) bool {
	return selector == nil || selector.Empty() || selector.String() == ""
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
	m := added{obj: desired, opts: s.settings().with(opts)}
	if u, ok := desired.(*unstructured.Unstructured); ok && u != nil {
		var err error
		if m.obj, err = copyUnstructured(u); err != nil {
			m.uncopied, m.opts = true, m.opts.with([]Option{func(s *settings) { s.err = err }})
		}
	} else if !object.IsNil(desired) {
		m.obj = s.copier.Copy(desired)
	}
	s.members = append(s.members, m)
	return s
}

// Keep puts the object that obj names in the Set, for when it could not be computed this time. Sync leaves it as it is,
// except that it takes it over from an owner that the Set [Succeeds], stores that it is retained (see [Retain]), and revokes
// what [Allow] denies.
func (s *Set) Keep(obj client.Object) *Set {
	s.Add(obj)
	s.members[len(s.members)-1].keep = true
	return s
}

// Objects returns copies of what was added, in that order, for [access.CheckGrant] and [access.Granted]. It makes no request,
// and leaves out nil and what is only kept. A role or binding with [MetadataOnly] comes as a PartialObjectMetadata, since
// the rest of it says nothing about what is granted.
func (s *Set) Objects() []client.Object {
	var objects []client.Object
	for _, m := range s.members {
		switch {
		case m.keep || object.IsNil(m.obj):
		case m.uncopied:
			objects = append(objects, &unstructured.Unstructured{Object: maps.Clone(m.obj.(*unstructured.Unstructured).Object)})
		case m.opts.flags.has(metadataOnly):
			objects = append(objects, withoutGrant(object.Copy(m.obj), m.opts))
		default:
			objects = append(objects, object.Copy(m.obj))
		}
	}
	return objects
}

// withoutGrant returns the metadata of a role or binding, and any other object as it is.
func withoutGrant(obj client.Object, s *settings) client.Object {
	gvk, err := object.Kind(obj, s.options.Scheme)
	if err != nil || gvk.Group != rbacv1.GroupName {
		return obj
	}
	partial := meta.AsPartialObjectMetadata(obj)
	partial.SetGroupVersionKind(gvk)
	return partial
}

func (s *Set) settings() *settings {
	if s.opts == nil {
		s.opts = refusingSettings("the Set was not made by Ensurer.For: use that")
	}
	return s.opts
}

// copyUnstructured returns obj itself, to be identified by, if it cannot be copied.
func copyUnstructured(obj *unstructured.Unstructured) (client.Object, error) {
	if obj.GetKind() == "" {
		return obj, errs.Errorf(ErrInvalid, "it has no kind: set apiVersion and kind")
	}
	copied, err := kinds.Other(obj.GroupVersionKind(), false, kinds.Unstructured, nil).Normalise(obj)
	if err != nil {
		return obj, err
	}
	return copied, nil
}
