package syncer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
	"github.com/rbackit/rbackit/retry"
)

// Collector releases the claims of owners that went without their finalizer. Its options have a Reader and a Trust policy.
type Collector struct {
	syncer  *Syncer
	options *Options
	owners  map[schema.GroupKind]*kinds.Kind
	// grace is how long an owner must have been seen gone.
	grace time.Duration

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

// NewCollector returns a Collector for the owners of these kinds.
func (sy *Syncer) NewCollector(o *Options, owners []schema.GroupVersionKind, grace time.Duration) *Collector {
	c := &Collector{syncer: sy, options: o, owners: map[schema.GroupKind]*kinds.Kind{}, grace: grace}
	for _, gvk := range owners {
		c.owners[gvk.GroupKind()] = kinds.Other(gvk, false, kinds.Owner, o.Scheme)
	}
	return c
}

// Sweep makes one pass.
func (c *Collector) Sweep(ctx context.Context) Summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	managed, err := c.syncer.Managed(c.options) // anew, since a CRD may have come
	if err != nil {
		return Summary{Errs: []error{err}}
	}
	state := newState(&Set{Options: c.options}, c.syncer.Client.ListsIn)
	s := sweep{Collector: c, state: state, gone: map[ownership.Ref]bool{}, stillMissing: map[orphan]time.Time{}}
	for _, k := range c.syncer.ownKinds(c.options, managed) {
		s.lookThrough(ctx, k)
	}
	c.missingSince = s.stillMissing
	state.sortReleases()

	r := c.syncer.newRunner(state)
	r.collector = c
	r.runPhases(ctx, releasePhases())

	summary := state.summary()
	summary.Errs = append(summary.Errs, s.errs...)
	return summary
}

// claimsOn returns the claims on dependent for owners of known kinds, of this manager and of those that it succeeds.
func (c *Collector) claimsOn(dependent client.Object) []ownership.Claim {
	claims, _ := ownership.Claims(dependent) // an unreadable claim names no owner to look for
	return slices.DeleteFunc(claims, func(found ownership.Claim) bool {
		isFormer := func(given ownership.Claim) bool { return standsFor(given, found) }
		isOurs := found.Manager == c.syncer.Client.Manager() || slices.ContainsFunc(c.options.Formers, isFormer)
		return !isOurs || c.ownerKind(found.Owner) == nil
	})
}

func (c *Collector) trusts(owner ownership.Ref, dependent client.Object) (_ bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the policy given to ensure.Trust panicked: %v", cause)
		}
	}()
	return c.options.Trust(owner, object.Copy(dependent)), nil
}

func (c *Collector) ownerKind(owner ownership.Ref) *kinds.Kind {
	return c.owners[schema.GroupKind{Group: owner.Group, Kind: owner.Kind}]
}

func (c *Collector) isGone(ctx context.Context, owner ownership.Ref) (bool, error) {
	k, key := c.ownerKind(owner), keyOf(owner)
	gone, err := c.syncer.Client.IsGone(ctx, &c.options.Reads, k, key)
	if err != nil {
		err = errs.About(owner.Kind, key, errs.Errorf(nil, "its dependents stay, since it cannot be told whether it is gone: %w", k.Explain(err)))
	}
	return gone, err
}

// collect reads the dependent, then the owner, and releases that version of the dependent. An owner that comes back
// later writes its new UID into the claim, which moves the version; so a conflict starts over.
func (r *runner) collect(ctx context.Context, c *Call) (o Outcome) {
	err := ptr.Deref(c.Options.Retry, retry.Policy{}).Do(ctx, func(ctx context.Context, _ int) error {
		o = Outcome{}
		dependent, err := r.Client.GetLive(ctx, &c.Options.Reads, c.Kind, c.Key)
		if err != nil || dependent == nil {
			return err
		}
		// A new object, or a claim that was renewed, has had no grace.
		claimKey := c.Holder.ClaimKey
		if dependent.GetUID() != c.seen.GetUID() || dependent.GetAnnotations()[claimKey] != c.seen.GetAnnotations()[claimKey] {
			return nil
		}
		if gone, err := r.collector.isGone(ctx, c.Holder.Owner); !gone {
			return err
		}
		request := NewRelease(c, c.target())
		request.Precondition = dependent
		if o = r.write(ctx, c, &Step{Object: dependent}, request); o.Failed() {
			return o.Err
		}
		return nil
	})
	if err != nil && !o.Failed() {
		return Outcome{Err: err}
	}
	return o
}
