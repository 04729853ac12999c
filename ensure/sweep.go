package ensure

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// sweep is one pass of a Collector.
type sweep struct {
	collector    *Collector
	cleanup      *cleanup
	gone         map[ownership.Ref]bool // each owner is asked for once
	missingSince map[orphan]time.Time
	errs         []error
}

// claimedObject is all that a sweep keeps of a listed object.
type claimedObject struct {
	key    client.ObjectKey
	claims []ownership.Claim
}

// judge adds a release for each trusted claim on obj whose owner has been gone for long enough. The Trust policy needs
// the whole object, which is not fetched for an owner that is known to exist.
func (s *sweep) judge(ctx context.Context, k *kinds.Kind, obj claimedObject) {
	c := s.collector
	if !slices.ContainsFunc(obj.claims, s.mayBeGone) {
		return
	}
	dependent, err := c.core.client.GetLive(ctx, &c.opts.reads, k, obj.key)
	if other := (*kube.OtherVersion)(nil); errors.As(err, &other) {
		k = other.Served
		dependent, err = c.core.client.GetLive(ctx, &c.opts.reads, k, obj.key)
	}
	if apierrors.IsForbidden(err) { // a claim may be forged on an object that the operator can list, but not get
		dependent, err = c.core.client.ListOne(ctx, &c.opts.reads, k, obj.key)
	}
	if err != nil {
		s.errs = append(s.errs, errs.About(k.GVK.Kind, obj.key, k.Explain(err)))
	}
	if dependent == nil {
		return
	}
	for _, found := range c.claimsOn(dependent) {
		trusted, err := c.trusts(found.Owner, dependent)
		if err != nil {
			s.errs = append(s.errs, errs.About(k.GVK.Kind, obj.key, err))
			return
		}
		if trusted && s.isGone(ctx, found.Owner) {
			s.addOrphan(k, dependent, plan.NewHolder(found.Manager, found.Owner, c.core.emptyScopeHash))
		}
	}
}

func (s *sweep) mayBeGone(found ownership.Claim) bool {
	gone, asked := s.gone[found.Owner]
	return gone || !asked
}

func (s *sweep) isGone(ctx context.Context, owner ownership.Ref) bool {
	gone, asked := s.gone[owner]
	if !asked {
		var err error
		if gone, err = s.collector.isGone(ctx, owner); err != nil {
			s.errs = append(s.errs, err)
		}
		s.gone[owner] = gone
	}
	return gone
}

func (s *sweep) addOrphan(k *kinds.Kind, dependent client.Object, holder *plan.Holder) {
	c, key := s.collector, client.ObjectKeyFromObject(dependent)
	o := orphan{k.KeyOf(key), dependent.GetUID(), holder.ClaimKey}
	since, seenBefore := c.missingSince[o]
	if !seenBefore {
		since = time.Now()
	} else if time.Since(since) >= c.grace {
		s.cleanup.calls = append(s.cleanup.calls, &call{intent: releasing, opts: c.opts, kind: k, key: key, holder: holder, listed: dependent, live: true})
	}
	s.missingSince[o] = since
}
