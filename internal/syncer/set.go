package syncer

import (
	"errors"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
)

// Set is what one owner wants in one scope. It serves for one Sync or Finalize.
type Set struct {
	// Options are the defaults of its members.
	Options *Options
	Holder  *plan.Holder
	Managed Kinds

	// Incomplete says that a member could not be identified, and Unscoped holds the kinds of members whose scope discovery has
	// not told. Either may be the new name of an unwanted object.
	Incomplete bool
	Unscoped   sets.Set[kinds.ID]

	// members has one Call for each object, in the order of adding.
	members []*Call
	byKey   map[kinds.Key]*Call
	// unplaced holds the members that lack their namespace.
	unplaced map[kinds.Key]*Call
	// crds holds the kinds that members define.
	crds map[kinds.ID]definition
	// mayWant holds the subjects of the members that name one binding, and differ.
	mayWant map[*Call][]rbacv1.Subject
}

// NewSet returns the Set of a Sync, with room for size members.
func (sy *Syncer) NewSet(o *Options, scope string, size int) (*Set, error) {
	set := &Set{Options: o, members: make([]*Call, 0, size), byKey: make(map[kinds.Key]*Call, size)}
	h, err := sy.holderOf(o.Owner)
	if err != nil {
		return nil, err
	}
	h.Scope, h.ScopeHash = scope, claim.Hash(scope)
	h.Formers = formersOf(h, o.Formers)
	set.Holder = h
	return set, set.findKinds(sy.Client.KindToList)
}

// findKinds completes a Set that has its Options and its Holder.
func (s *Set) findKinds(kindOf func(client.Object) (*kinds.Kind, error)) (err error) {
	o, h := s.Options, s.Holder
	aboutOwner := func(err error) error { return errs.About("owner", client.ObjectKeyFromObject(o.Owner), err) }
	if s.Managed, err = managedKinds(o, kindOf); err != nil {
		return aboutOwner(err)
	}
	h.Adopt, h.ChecksUID = o.Adopt, true
	for _, obj := range o.AdoptControlled {
		k, err := kindOf(obj)
		if !errors.Is(err, errs.ErrInvalid) && s.Managed.Find(k.ID) == nil {
			err = errs.Errorf(errs.ErrInvalid, "%s is not among the kinds given to ensure.Manages: add it there", k.GVK.Kind)
		}
		if errors.Is(err, errs.ErrInvalid) {
			return aboutOwner(errs.Errorf(nil, "ensure.AdoptControlled: %w", err))
		}
		h.AdoptControlled = append(h.AdoptControlled, k.ID)
	}
	return nil
}

// Add makes m a member, unless an earlier one names the same object. It returns the one that stands for that object.
func (s *Set) Add(m *Call) *Call {
	key := m.objectKey()
	if first := s.byKey[key]; first != nil {
		return first
	}
	s.members, s.byKey[key] = append(s.members, m), m
	return m
}

// AddUnidentified is for a member that names no object, and has failed.
func (s *Set) AddUnidentified(m *Call) {
	s.Incomplete = true
	if m.Kind == nil || m.Key.Namespace != "" {
		return
	}
	if s.unplaced == nil {
		s.unplaced = map[kinds.Key]*Call{}
	}
	s.unplaced[m.objectKey()] = m
}

// Contradict is for a member and a later one that names the same object, and differs. Nobody can tell which is meant, so the
// object is left as it is.
func (s *Set) Contradict(m, duplicate *Call) {
	if s.mayWant == nil {
		s.mayWant = map[*Call][]rbacv1.Subject{}
	}
	for _, c := range []*Call{m, duplicate} {
		if c.Desired != nil {
			s.mayWant[m] = append(s.mayWant[m], c.Kind.Read(c.Desired).Subjects...)
		}
	}
	retention := m.retention()
	if duplicate.Intent == Ensure && retention == nil { // in doubt, nothing is lost
		retention = duplicate.retention()
	}
	m.Desired, m.Request = nil, nil
	if retention != nil {
		retention.Target = m.target()
		m.Request = retention
	}
	m.Refusal = errs.Errorf(errs.ErrInvalid, "it is in the Set twice, and the two differ: merge them, or rename one")
}

// likelyNamespaces yields those that a cache of several namespaces is most likely to have.
func (s *Set) likelyNamespaces(yield func(string) bool) {
	for _, m := range s.members {
		if !yield(m.Key.Namespace) {
			return
		}
	}
	yield(s.Holder.Owner.Namespace)
}
