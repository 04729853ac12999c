package ensure

import (
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/syncer"
)

// Ensurer writes objects for one operator. It is safe for concurrent use, and has nothing to close. Make one for the
// life of the process: it remembers its own recent writes, and its calls share them.
type Ensurer struct {
	// syncer is shared with the Ensurers that are derived from this one.
	syncer   *syncer.Syncer
	defaults settings
	// coverage is the Ensurer's entry in the syncer's Family, or nil if it manages no kinds.
	coverage *syncer.Coverage
}

// New returns an Ensurer that reads and writes through c, usually the manager's cache-backed client.
//
// manager names the operator. It is the field manager of every write and part of every claim and record, so a new
// name needs [Succeeds]. opts are defaults for each call, and are ignored by calls that they cannot apply to. With a nil client,
// an empty manager or a bad option, every call fails with [ErrInvalid].
func New(c client.Client, manager string, opts ...Option) *Ensurer {
	base := blankSettings()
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
		base.options.Scheme = c.Scheme()
	}
	s := base.with(opts)
	e := &Ensurer{syncer: syncer.New(kube.New(c, manager, s.namespaces...), s.flags.has(withoutFinalizer))}
	return e.derive(*s, adoptMatching|adoptControlled)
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
		derived.syncer, derived.coverage = e.syncer, e.coverage
	}
	if s.given.has(manages|reaching) && s.err == nil && len(s.options.Manages) > 0 {
		derived.coverage = e.syncer.Family.Add(&s.options)
	}
	if s.given.has(succeeds) && s.err == nil {
		e.syncer.Family.AddFormers(s.options.Formers)
	}
	s.given = 0
	return derived
}

// settings returns the defaults with opts on top. The result must not be changed.
func (e *Ensurer) settings(opts []Option) *settings {
	if e == nil || e.syncer == nil {
		return refusingSettings("the Ensurer was not made by ensure.New: use that")
	}
	return e.defaults.with(opts)
}

// managed returns the kinds given to Manages, unless s has an error.
func (e *Ensurer) managed(s *settings) (syncer.Kinds, error) {
	if s.err != nil {
		return nil, s.err
	}
	return e.syncer.Managed(&s.options)
}

// FinalizerName returns the finalizer that Sync puts on owners: "rbackit/" and a hash of the manager's name.
func (e *Ensurer) FinalizerName() string {
	if e == nil || e.syncer == nil {
		return ""
	}
	return e.syncer.Finalizer()
}

// Index adds an index to the cache for each kind given to [Manages] that is not [Uncached]. It is optional: with it, the
// cost of a Sync no longer grows with the number of others' objects. Pass the GetFieldIndexer() of the manager whose
// client the Ensurer has, before that manager starts. [Ensurer.Source] does this by itself.
func (e *Ensurer) Index(ctx context.Context, indexer client.FieldIndexer) error {
	s := e.settings(nil)
	managed, err := e.managed(s)
	if err != nil {
		return err
	}
	if indexer == nil {
		return errs.Errorf(ErrInvalid, "the indexer is nil: pass the manager's GetFieldIndexer()")
	}
	for _, k := range managed {
		if s.options.Reads.IsUncached(k) {
			continue
		}
		if _, err := e.syncer.Client.Index(ctx, indexer, k, nil); err != nil {
			return errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot index them: %w", err))
		}
	}
	return nil
}
