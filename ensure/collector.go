package ensure

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/syncer"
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
	collector *syncer.Collector
	interval  time.Duration
}

// Collector returns a Collector. The Ensurer needs [Manages], [Reader] and [Trust]: whoever can annotate an object can
// forge a claim on it, and so have it deleted, or learn whether an owner exists in another namespace.
func (e *Ensurer) Collector(options CollectorOptions) (*Collector, error) {
	s := *e.settings(nil)
	s.options.Owner = nil
	switch {
	case s.options.Reads.Live == nil:
		s.refuse("the Collector must not take a cache's word that an owner is gone: give ensure.Reader to ensure.New")
	case s.options.Trust == nil:
		s.refuse("the Collector must not act on forged claims: give ensure.Trust to ensure.New")
	case len(s.kinds("CollectorOptions.Owners", options.Owners)) == 0:
		s.refuse("CollectorOptions.Owners is empty: list the kinds of owner")
	case options.Interval < 0 || options.Grace < 0:
		s.refuse("CollectorOptions has a negative Interval or Grace: use zero for the default")
	}
	if _, err := e.managed(&s); err != nil {
		return nil, err
	}
	var owners []schema.GroupVersionKind
	for _, owner := range options.Owners {
		gvk, err := object.Kind(owner, s.options.Scheme)
		if err != nil {
			return nil, errs.Errorf(ErrInvalid, "CollectorOptions.Owners: %w", err)
		}
		owners = append(owners, gvk)
	}
	collector := e.syncer.NewCollector(&s.options, owners, cmp.Or(options.Grace, 10*time.Minute))
	return &Collector{collector: collector, interval: cmp.Or(options.Interval, 5*time.Minute)}, nil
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
	return withSummary(nil, c.collector.Sweep(ctx))
}
