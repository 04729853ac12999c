package ensure

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/ownwrites"
	"github.com/rbackit/rbackit/ownership"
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
	cluster         *cluster
	opts            *settings
	kinds           managedKinds
	owners          map[schema.GroupKind]*kind
	interval, grace time.Duration

	mu sync.Mutex // one sweep at a time
	// missingSince holds when the owner of each claim was first seen gone.
	missingSince map[orphan]time.Time
}

// orphan is one claim on one dependent. Each has its own grace, since a restore brings dependents back one by one.
type orphan struct {
	dependent ownwrites.Key
	uid       types.UID
	owner     ownership.Ref
}

// Collector returns a Collector. The Ensurer needs [Manages], [Reader] and [Trust]: whoever can annotate an object can
// forge a claim on it, and so have it deleted, or learn whether an owner exists in another namespace.
func (e *Ensurer) Collector(options CollectorOptions) (*Collector, error) {
	s := *e.settings(nil)
	s.owner = nil
	switch {
	case s.reader == nil:
		s.refuse("the Collector must not take a cache's word that an owner is gone: give ensure.Reader to ensure.New")
	case s.trust == nil:
		s.refuse("the Collector must not act on forged claims: give ensure.Trust to ensure.New")
	case len(s.kinds("CollectorOptions.Owners", options.Owners)) == 0:
		s.refuse("CollectorOptions.Owners is empty: list the kinds of owner")
	case options.Interval < 0 || options.Grace < 0:
		s.refuse("CollectorOptions has a negative Interval or Grace: use zero for the default")
	}
	kinds, err := e.managedKinds(&s)
	if err != nil {
		return nil, err
	}
	c := &Collector{
		cluster: e.cluster, opts: &s, kinds: kinds, owners: map[schema.GroupKind]*kind{},
		interval: cmp.Or(options.Interval, 5*time.Minute), grace: cmp.Or(options.Grace, 10*time.Minute),
	}
	for _, owner := range options.Owners {
		gvk, err := object.Kind(owner, s.scheme)
		if err != nil {
			return nil, fail(ErrInvalid, "CollectorOptions.Owners: %w", err)
		}
		c.owners[gvk.GroupKind()] = otherKind(gvk, false, ownerForm, s.scheme)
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
	sweep := sweep{cluster: c.cluster, opts: c.opts}
	gone := c.ownerLookup(ctx, &sweep)
	missingSince := map[orphan]time.Time{}
	for _, k := range c.kinds {
		for _, dependent := range sweep.find(ctx, k, true, client.MatchingLabels{claim.OwnedLabel: "true"}) {
			key := client.ObjectKeyFromObject(dependent)
			for _, owner := range c.claimants(k, dependent, &sweep) {
				if !gone(owner) {
					continue
				}
				o := orphan{k.keyOf(key), dependent.GetUID(), owner}
				since, seenBefore := c.missingSince[o]
				if !seenBefore {
					since = time.Now()
				} else if time.Since(since) >= c.grace {
					sweep.add(c.cluster.holderFor(owner), k, key, dependent)
				}
				missingSince[o] = since
			}
		}
	}
	c.missingSince = missingSince
	results := sweep.release(ctx, c.release)
	return results, joinFailures(results, sweep.errs)
}

// claimants returns the owners of known kinds that have a believed claim of this manager on dependent.
func (c *Collector) claimants(k *kind, dependent client.Object, sweep *sweep) (owners []ownership.Ref) {
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("the policy given to ensure.Trust panicked: %v", cause)
			owners, sweep.errs = nil, append(sweep.errs, about(k.gvk.Kind, client.ObjectKeyFromObject(dependent), err))
		}
	}()
	claims, _ := ownership.Claims(dependent) // an unreadable claim names no owner to look for
	shown := object.Copy(dependent)
	for _, found := range claims {
		if found.Manager == c.cluster.manager && c.ownerKind(found.Owner) != nil && c.opts.trust(found.Owner, shown) {
			owners = append(owners, found.Owner)
		}
	}
	return owners
}

func (c *Collector) ownerKind(owner ownership.Ref) *kind {
	return c.owners[schema.GroupKind{Group: owner.Group, Kind: owner.Kind}]
}

// ownerLookup returns isGone for one sweep: it asks once for each owner, and notes the errors.
func (c *Collector) ownerLookup(ctx context.Context, sweep *sweep) func(ownership.Ref) bool {
	answers := map[ownership.Ref]bool{}
	return func(owner ownership.Ref) bool {
		if _, asked := answers[owner]; !asked {
			var err error
			if answers[owner], err = c.isGone(ctx, owner); err != nil {
				sweep.errs = append(sweep.errs, err)
			}
		}
		return answers[owner]
	}
}

// isGone takes only a NotFound that names the owner: a proxy, or a server that lacks the kind, answers 404 too.
func (c *Collector) isGone(ctx context.Context, owner ownership.Ref) (bool, error) {
	k, key := c.ownerKind(owner), client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
	err := c.opts.reader.Get(ctx, key, k.empty(), pastCache{})
	if err == nil {
		return false, nil
	}
	details := statusOf(err).Details
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && details != nil && details.Name == owner.Name && details.Group == owner.Group {
		return true, nil
	}
	return false, about(owner.Kind, key, fail(nil, "its dependents stay, since it cannot be told whether it is gone: %w", explain(k, err)))
}

// release reads the dependent, then the owner, and releases that version of the dependent. An owner that comes back
// later writes its new UID into the claim, which moves the version; so a conflict starts over.
func (c *Collector) release(ctx context.Context, listed *call) (result Result) {
	err := c.opts.retryPolicy().Do(ctx, func(ctx context.Context, _ int) error {
		result = listed.result(verdict{}, nil)
		dependent, err := c.cluster.getLive(ctx, c.opts, listed.kind, listed.key)
		if err != nil || dependent == nil {
			return err
		}
		// A new object, or a claim that was renewed, has had no grace.
		claimKey := listed.holder.claimKey
		if dependent.GetUID() != listed.seen.GetUID() || dependent.GetAnnotations()[claimKey] != listed.seen.GetAnnotations()[claimKey] {
			return nil
		}
		if gone, err := c.isGone(ctx, listed.holder.ref); !gone {
			return err
		}
		pinned := *listed
		pinned.seen, pinned.pinned = dependent, dependent
		result = c.cluster.run(ctx, &pinned)
		return result.failure()
	})
	if err != nil && result.Operation != Failed {
		return listed.result(verdict{err: err}, nil)
	}
	return result
}
