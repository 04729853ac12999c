package ensure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
	"github.com/rbackit/rbackit/retry"
)

// CollectorOptions configures a [Collector].
type CollectorOptions struct {
	// Owners holds an empty object of each kind of owner. Claims of other kinds are left alone.
	Owners []client.Object
	// Interval is the pause between sweeps: five minutes by default. Grace is how long an owner must have been seen gone:
	// ten minutes by default, since a restore may bring dependents back before their owner.
	Interval, Grace time.Duration
}

// Collector releases this manager's claims for owners that went without their finalizer. Add it to a manager, which runs
// it on the leader. It cannot tell that an owner was deleted with --cascade=orphan.
type Collector struct {
	ensurer         *Ensurer
	core            *core
	opts            *settings
	owners          map[schema.GroupKind]*kinds.Kind
	interval, grace time.Duration

	mu sync.Mutex // one sweep at a time
	// missingSince holds when the owner of each claim was first seen gone.
	missingSince map[orphan]time.Time
}

// orphan is one claim on one dependent. Each has its own grace, since a restore brings dependents back one by one.
type orphan struct {
	dependent kinds.Key
	uid       types.UID
	claimKey  string
}

// Collector returns a Collector. The Ensurer needs [Manages], [Reader] and [Trust]: whoever can annotate an object can
// forge a claim on it, and so have it deleted, or learn whether an owner exists in another namespace.
func (e *Ensurer) Collector(options CollectorOptions) (*Collector, error) {
	s := *e.settings(nil)
	s.owner = nil
	switch {
	case s.reads.Live == nil:
		s.refuse("the Collector must not take a cache's word that an owner is gone: give ensure.Reader to ensure.New")
	case s.trust == nil:
		s.refuse("the Collector must not act on forged claims: give ensure.Trust to ensure.New")
	case len(s.kinds("CollectorOptions.Owners", options.Owners)) == 0:
		s.refuse("CollectorOptions.Owners is empty: list the kinds of owner")
	case options.Interval < 0 || options.Grace < 0:
		s.refuse("CollectorOptions has a negative Interval or Grace: use zero for the default")
	}
	if _, err := e.managedKinds(&s); err != nil {
		return nil, err
	}
	c := &Collector{
		ensurer: e, core: e.core, opts: &s, owners: map[schema.GroupKind]*kinds.Kind{},
		interval: cmp.Or(options.Interval, 5*time.Minute), grace: cmp.Or(options.Grace, 10*time.Minute),
	}
	for _, owner := range options.Owners {
		gvk, err := object.Kind(owner, s.scheme)
		if err != nil {
			return nil, errs.Errorf(ErrInvalid, "CollectorOptions.Owners: %w", err)
		}
		c.owners[gvk.GroupKind()] = kinds.Other(gvk, false, kinds.Owner, s.scheme)
	}
	return c, nil
}

// NeedLeaderElection tells a manager to run the Collector on the leader only.
func (c *Collector) NeedLeaderElection() bool { return true }

// Start sweeps at once, and then at each interval until ctx ends. It logs a sweep's errors and goes on.
func (c *Collector) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if _, err := c.Sweep(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Collecting the dependents of deleted owners failed")
		}
	}, c.interval)
	return nil
}

// Sweep makes one pass, and returns a Result for each release. An owner is gone once the server has said, in two
// sweeps at least Grace apart and in every one between, that there is none of that name. So the first releases nothing.
func (c *Collector) Sweep(ctx context.Context) ([]Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	managed, err := c.ensurer.managedKinds(c.opts) // anew, since a CRD may have come
	if err != nil {
		return nil, err
	}
	cl := &cleanup{core: c.core, run: c.release, pool: pool{limit: c.opts.concurrency}}
	s := sweep{collector: c, cleanup: cl, gone: map[ownership.Ref]bool{}, missingSince: map[orphan]time.Time{}}
	for _, m := range c.core.ownKinds(c.opts, managed) {
		var claimed []claimedObject
		err := c.core.listLive(ctx, m, kube.Metadata, client.MatchingLabels{claim.OwnedLabel: "true"}, func(obj client.Object) {
			if claims := c.claimsOn(obj); len(claims) > 0 {
				claimed = append(claimed, claimedObject{key: client.ObjectKeyFromObject(obj), claims: claims})
			}
		})
		s.cleanup.noteListError(m, err)
		for _, obj := range claimed {
			s.judge(ctx, m.kind, obj)
		}
	}
	c.missingSince = s.missingSince
	s.cleanup.release(ctx)
	return s.cleanup.results, joinFailures(s.cleanup.results, append(s.cleanup.errs, s.errs...))
}

// claimsOn returns the claims on dependent for owners of known kinds, of this manager and of those that it succeeds.
func (c *Collector) claimsOn(dependent client.Object) []ownership.Claim {
	claims, _ := ownership.Claims(dependent) // an unreadable claim names no owner to look for
	return slices.DeleteFunc(claims, func(found ownership.Claim) bool {
		isFormer := func(given ownership.Claim) bool { return standsFor(given, found) }
		isOurs := found.Manager == c.core.manager || slices.ContainsFunc(c.opts.formers, isFormer)
		return !isOurs || c.ownerKind(found.Owner) == nil
	})
}

func (c *Collector) trusts(owner ownership.Ref, dependent client.Object) (_ bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the policy given to ensure.Trust panicked: %v", cause)
		}
	}()
	return c.opts.trust(owner, object.Copy(dependent)), nil
}

func (c *Collector) ownerKind(owner ownership.Ref) *kinds.Kind {
	return c.owners[schema.GroupKind{Group: owner.Group, Kind: owner.Kind}]
}

func (c *Collector) isGone(ctx context.Context, owner ownership.Ref) (bool, error) {
	k, key := c.ownerKind(owner), client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
	gone, err := c.core.client.IsGone(ctx, &c.opts.reads, k, key)
	if err != nil {
		err = errs.About(owner.Kind, key, errs.Errorf(nil, "its dependents stay, since it cannot be told whether it is gone: %w", k.Explain(err)))
	}
	return gone, err
}

// release reads the dependent, then the owner, and releases that version of the dependent. An owner that comes back
// later writes its new UID into the claim, which moves the version; so a conflict starts over.
func (c *Collector) release(ctx context.Context, found *call) (result Result) {
	err := ptr.Deref(c.opts.retry, retry.Policy{}).Do(ctx, func(ctx context.Context, _ int) error {
		result = found.result(&writer.Outcome{})
		dependent, err := c.core.client.GetLive(ctx, &c.opts.reads, found.kind, found.key)
		if err != nil || dependent == nil {
			return err
		}
		// A new object, or a claim that was renewed, has had no grace.
		claimKey := found.holder.ClaimKey
		if dependent.GetUID() != found.listed.GetUID() || dependent.GetAnnotations()[claimKey] != found.listed.GetAnnotations()[claimKey] {
			return nil
		}
		if gone, err := c.isGone(ctx, found.holder.Owner); !gone {
			return err
		}
		current := *found
		current.listed = dependent
		request := c.core.newRelease(found)
		request.Precondition = dependent
		current.request = request
		result = c.core.run(ctx, &current)
		return result.failure()
	})
	if err != nil && result.Operation != Failed {
		return found.failed(err)
	}
	return result
}
