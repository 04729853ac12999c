package ensure

import (
	"cmp"
	"context"
	"fmt"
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
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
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
// it on the leader.
type Collector struct {
	core            *core
	opts            *settings
	managed         managedKinds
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
	owner     ownership.Ref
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
	managed, err := e.managedKinds(&s)
	if err != nil {
		return nil, err
	}
	c := &Collector{
		core: e.core, opts: &s, managed: managed, owners: map[schema.GroupKind]*kinds.Kind{},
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
	cleanup := cleanup{core: c.core, opts: c.opts}
	gone := c.ownerLookup(ctx, &cleanup)
	missingSince := map[orphan]time.Time{}
	for _, k := range c.managed {
		for _, dependent := range cleanup.list(ctx, k, true, client.MatchingLabels{claim.OwnedLabel: "true"}) {
			key := client.ObjectKeyFromObject(dependent)
			for _, owner := range c.claimants(k, dependent, &cleanup) {
				if !gone(owner) {
					continue
				}
				o := orphan{k.KeyOf(key), dependent.GetUID(), owner}
				since, seenBefore := c.missingSince[o]
				if !seenBefore {
					since = time.Now()
				} else if time.Since(since) >= c.grace {
					cleanup.add(plan.NewHolder(c.core.manager, owner, c.core.emptyScopeHash), k, key, dependent)
				}
				missingSince[o] = since
			}
		}
	}
	c.missingSince = missingSince
	results := cleanup.release(ctx, c.release)
	return results, joinFailures(results, cleanup.errs)
}

// claimants returns the owners of known kinds that have a trusted claim of this manager on dependent.
func (c *Collector) claimants(k *kinds.Kind, dependent client.Object, cleanup *cleanup) (owners []ownership.Ref) {
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("the policy given to ensure.Trust panicked: %v", cause)
			owners, cleanup.errs = nil, append(cleanup.errs, errs.About(k.GVK.Kind, client.ObjectKeyFromObject(dependent), err))
		}
	}()
	claims, _ := ownership.Claims(dependent) // an unreadable claim names no owner to look for
	shown := object.Copy(dependent)
	for _, found := range claims {
		if found.Manager == c.core.manager && c.ownerKind(found.Owner) != nil && c.opts.trust(found.Owner, shown) {
			owners = append(owners, found.Owner)
		}
	}
	return owners
}

func (c *Collector) ownerKind(owner ownership.Ref) *kinds.Kind {
	return c.owners[schema.GroupKind{Group: owner.Group, Kind: owner.Kind}]
}

// ownerLookup returns isGone for one sweep: it asks once for each owner, and notes the errors.
func (c *Collector) ownerLookup(ctx context.Context, cleanup *cleanup) func(ownership.Ref) bool {
	answers := map[ownership.Ref]bool{}
	return func(owner ownership.Ref) bool {
		if _, asked := answers[owner]; !asked {
			gone, err := c.isGone(ctx, owner)
			answers[owner] = gone
			if err != nil {
				cleanup.errs = append(cleanup.errs, err)
			}
		}
		return answers[owner]
	}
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
		current.request = &plan.Release{Target: c.core.target(found), Precondition: dependent}
		result = c.core.run(ctx, &current)
		return result.failure()
	})
	if err != nil && result.Operation != Failed {
		return found.failed(err)
	}
	return result
}
