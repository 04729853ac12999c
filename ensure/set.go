package ensure

import (
	"cmp"
	"context"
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
	"github.com/rbackit/rbackit/ownership"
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

// Sync ensures the Set's members, and releases what this manager, owner and scope hold and no longer want. It returns a
// Result for each added member, in the order of adding; then one for each change to a kept member, or
// failure of one; and then one for each release. If the owner is being deleted, Sync is [Ensurer.Finalize], whatever was added.
//
// A member fails alone: it is Failed and not pruned, and the errors are joined. A binding that fails still loses its stale
// subjects. A member that is terminating, or whose namespace is, is Skipped. Members that name one object count as one if
// they are alike, and otherwise fail and leave it as it is.
//
// A member that has failed may be the new name of an unwanted object. So while one cannot be identified (nil, unnamed), only
// roles and bindings are pruned. A transient error (conflict, timeout, 429, 5xx) postpones pruning in its namespace, but that
// of a binding only if a binding there is affected, and that of a role only if a role or binding is.
//
// Sync writes Namespaces and CRDs; then ServiceAccounts and roles; then bindings; then ConfigMaps, Secrets and volume claims; then
// the rest. A custom resource waits up to ten seconds for its CRD. Before a role gains rules, its stale subjects and bindings go.
//
// A member is withheld if one that it uses has failed, or is a foreign role or ServiceAccount: a binding then gains no subject,
// and a Deployment is left as it is. Nothing is pruned while a member other than a binding, as stored, uses it.
// docs/ownership.md says what uses what.
//
// [Ensurer.FinalizerName] goes on the owner if garbage collection might not cover a member. That member fails if the finalizer
// cannot be added, or could never be removed, unless it is retained. If the owner that was given to For was current, it gets
// the new finalizers and resourceVersion, so that a status update can follow.
//
// With a copy of an owner that has been replaced by another of that name, Sync fails with [ErrMissing].
func (s *Set) Sync(ctx context.Context) ([]Result, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	e, o, scope := s.ensurer, &s.opts.options, cmp.Or(s.scope, ownership.DefaultScope)
	if o.Owner.GetDeletionTimestamp() != nil {
		return withSummary(nil, e.syncer.Finalize(ctx, o, scope, e.coverage))
	}
	set, err := e.syncer.NewSet(o, scope, len(s.members))
	if err != nil {
		return nil, err
	}
	members := newMembers(s, set)
	summary := e.syncer.Sync(ctx, set, e.coverage)
	results := members.results(ctx, &summary)
	return withSummary(results, summary)
}

// Finalize releases all that owner holds under this manager, in every scope, and then removes the finalizer. It lists
// from the API server, does not wait for dependents to vanish, and works for an owner that is already gone, of which it
// needs only the type and the name. If a release fails, the finalizer stays and the error names the object.
//
// It covers the kinds and former managers of every Ensurer that was derived from the same [New]. With a copy of an owner
// that has been replaced by another of that name, it does nothing. For five minutes after it has run for an owner that is
// being deleted, nothing is created for that owner. For such an owner, or one that has gone, a call that follows one
// which has left nothing makes no request. That lasts a few minutes, or until a Sync or a write for the owner, or until
// [Ensurer.Handler] sees an object with its claim.
//
// If owner is being deleted with --cascade=orphan, what the garbage collector leaves is retained (see [Retain]). Roles and
// bindings stay only in a namespaced owner's own namespace.
//
// Call it first in Reconcile, when the owner is being deleted, so that no early return can block the deletion.
//
// Derive an Ensurer with further kinds at start-up: until it exists, they count as unmanaged. Another Ensurer's kind that Finalize
// may not list is skipped until that Ensurer has synced. If several have a [Trust] policy for one kind, a claim counts if any
// trusts it.
func (e *Ensurer) Finalize(ctx context.Context, owner client.Object) ([]Result, error) {
	s := e.For(owner)
	if err := s.check(); err != nil {
		return nil, err
	}
	return withSummary(nil, e.syncer.Finalize(ctx, &s.opts.options, ownership.DefaultScope, e.coverage))
}

// check returns the error in the Set's options, if there is one.
func (s *Set) check() error {
	opts := s.settings()
	if opts.err == nil || opts.options.Owner == nil {
		return opts.err
	}
	return errs.About("owner", client.ObjectKeyFromObject(opts.options.Owner), opts.err)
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
