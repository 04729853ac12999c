package ensure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// Ensurer writes objects for one operator. It is safe for concurrent use, and has nothing to close. Make one for the
// life of the process: it remembers its own recent writes, and its calls share them.
type Ensurer struct {
	core     *core
	defaults settings
	// coverage is the Ensurer's entry in core.family, or nil if it manages no kinds.
	coverage *coverage
}

// core is what an Ensurer shares with those derived from it.
type core struct {
	client  *kube.Client
	writer  *writer.Writer
	manager string
	// These hashes are the same for every call, and would be much of the cost of one that changes nothing.
	ownerlessRecordKey, emptyScopeHash, finalizerName string
	// requests holds spare *plan.Ensure values. Allocating one would be a tenth of a call that changes nothing.
	requests sync.Pool
	// dropsFinalizer says that WithoutFinalizer was given to New, so that no derived Ensurer can need the finalizer.
	dropsFinalizer bool

	family    family
	inventory inventory
	blocked   blocked
	// finalized holds the UIDs of owners that are being deleted, and have had their Finalize.
	finalized   expiring.Map[types.UID, struct{}]
	successions expiring.Map[succession, struct{}]
	formerHolds expiring.Map[formerHold, struct{}]
	// listable holds the kinds that Finalize could list, and unfinalizable the owners that could not be given the finalizer.
	listable      expiring.Map[kinds.ID, struct{}]
	unfinalizable expiring.Map[ownership.Ref, struct{}]
}

// New returns an Ensurer that reads and writes through c, usually the manager's cache-backed client.
//
// manager names the operator. It is the field manager of every write and part of every claim and record, so a new
// name needs [Succeeds]. opts are defaults for each call, and are ignored by calls that they cannot apply to. With a nil client,
// an empty manager or a bad option, every call fails with [ErrInvalid].
func New(c client.Client, manager string, opts ...Option) *Ensurer {
	var base settings
	switch {
	case c == nil:
		base.refuse("the client is nil: pass the manager's to ensure.New")
	case strings.TrimSpace(manager) == "":
		base.refuse("the manager's name is empty: pass the operator's name to ensure.New")
	case len(manager) > metav1validation.FieldManagerMaxLength || !utf8.ValidString(manager) ||
		strings.ContainsFunc(manager, func(r rune) bool { return !unicode.IsPrint(r) }):
		base.refuse("the manager's name %q cannot be a field manager: use at most %d bytes of printable text",
			manager, metav1validation.FieldManagerMaxLength)
	default:
		base.scheme = c.Scheme()
	}
	s := base.with(opts)
	kubeClient := kube.New(c, manager, s.namespaces...)
	e := &Ensurer{core: &core{
		client:             kubeClient,
		writer:             writer.New(kubeClient),
		requests:           sync.Pool{New: func() any { return new(plan.Ensure) }},
		manager:            manager,
		ownerlessRecordKey: ownerlessRecordKey(manager),
		emptyScopeHash:     claim.Hash(""),
		finalizerName:      finalizerOf(manager),
		dropsFinalizer:     s.flags.has(withoutFinalizer),
	}}
	return e.derive(*s, adoptMatching|adoptControlled)
}

func ownerlessRecordKey(manager string) string {
	return record.Prefix + claim.ID(manager, claim.Owner{})
}

// With returns an Ensurer that has opts as further defaults, and shares e's write queues and memory.
func (e *Ensurer) With(opts ...Option) *Ensurer {
	return e.derive(*e.settings(opts), adoptMatching|adoptControlled|inNamespaces)
}

// derive returns an Ensurer of e's family whose last layer of defaults must not have the forbidden options.
func (e *Ensurer) derive(defaults settings, forbidden flag) *Ensurer {
	derived := &Ensurer{defaults: defaults}
	s := &derived.defaults
	s.forbid(forbidden)
	if e != nil {
		derived.core, derived.coverage = e.core, e.coverage
	}
	if s.given.has(manages|reaching) && s.err == nil && len(s.manages) > 0 {
		derived.coverage = e.core.family.add(s)
	}
	if s.given.has(succeeds) && s.err == nil {
		e.core.family.addFormers(s.formers)
	}
	s.given = 0
	return derived
}

// settings returns the defaults with opts on top. The result must not be changed.
func (e *Ensurer) settings(opts []Option) *settings {
	if e == nil || e.core == nil {
		var unmade settings
		unmade.refuse("the Ensurer was not made by ensure.New: use that")
		return &unmade
	}
	return e.defaults.with(opts)
}

// holderOf returns the manager as it acts for owner, outside a Set.
func (co *core) holderOf(owner client.Object) (*plan.Holder, error) {
	ref, err := ownership.RefOf(owner, co.client.Scheme())
	if err != nil {
		return nil, errs.Errorf(ErrInvalid, "%w", err)
	}
	gvk, _ := object.Kind(owner, co.client.Scheme())
	h := plan.NewHolder(co.manager, ref, co.emptyScopeHash)
	h.Version, h.Deleting = gvk.Version, owner.GetDeletionTimestamp() != nil
	h.Orphaning = h.Deleting && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
	return h, nil
}

// managedKinds is the kinds given to Manages.
type managedKinds []*kinds.Kind

func (e *Ensurer) managedKinds(s *settings) (managedKinds, error) {
	if s.err != nil {
		return nil, s.err
	}
	if len(s.manages) == 0 {
		return nil, errs.Errorf(ErrInvalid, "the Ensurer does not know which kinds to look through: give %s to ensure.New", manages)
	}
	managed := make(managedKinds, 0, len(s.manages))
	for _, obj := range s.manages {
		// If the kind's API is down, its requests fail, and those of the other kinds go on.
		k, err := e.core.client.KindOf(obj, false)
		if errors.Is(err, ErrInvalid) {
			return nil, fmt.Errorf("%s: %w", manages, err)
		}
		if managed.find(k.ID) == nil {
			managed = append(managed, k)
		}
	}
	return managed, nil
}

func (m managedKinds) find(id kinds.ID) *kinds.Kind {
	for _, k := range m {
		if k.ID == id {
			return k
		}
	}
	return nil
}

// Index adds an index to the cache for each kind given to [Manages] that is not [Uncached]. It is optional: with it, the
// cost of a Sync no longer grows with the number of others' objects. Pass the GetFieldIndexer() of the manager whose
// client the Ensurer has, before that manager starts.
func (e *Ensurer) Index(ctx context.Context, indexer client.FieldIndexer) error {
	s := e.settings(nil)
	managed, err := e.managedKinds(s)
	if err != nil {
		return err
	}
	if indexer == nil {
		return errs.Errorf(ErrInvalid, "the indexer is nil: pass the manager's GetFieldIndexer()")
	}
	for _, k := range managed {
		if s.reads.IsUncached(k) {
			continue
		}
		if err := e.core.client.Index(ctx, indexer, k); err != nil {
			return errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot index them: %w", err))
		}
	}
	return nil
}
