package ensure

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// sweep is one pass of a Collector.
type sweep struct {
	collector    *Collector
	cleanup      *cleanup
	answers      map[ownership.Ref]ownerAnswer // each owner is asked for once
	missingSince map[orphan]time.Time
	errs         []error
}

type ownerAnswer struct {
	gone bool
	err  error
}

// claimedObject is all that a sweep keeps of a listed object.
type claimedObject struct {
	key    client.ObjectKey
	owners []ownership.Ref
}

// judge adds a release for each trusted claim on obj whose owner has been gone for long enough. The object itself, which
// the Trust policy needs, is fetched only if an owner is not known to exist.
func (s *sweep) judge(ctx context.Context, k *kinds.Kind, obj claimedObject) {
	c := s.collector
	var dependent client.Object
	for _, owner := range obj.owners {
		answer, asked := s.answers[owner]
		if !asked {
			answer.gone, answer.err = c.isGone(ctx, owner)
			s.answers[owner] = answer
		}
		if !answer.gone && answer.err == nil {
			continue
		}
		var err error
		if dependent == nil {
			dependent, err = c.core.client.GetLive(ctx, &c.opts.reads, k, obj.key)
		}
		trusted := false
		if dependent != nil {
			trusted, err = c.trusts(owner, dependent)
		}
		switch {
		case err != nil:
			s.errs = append(s.errs, errs.About(k.GVK.Kind, obj.key, k.Explain(err)))
			return
		case trusted && answer.err != nil: // a forged claim must not be able to make every sweep fail
			s.errs = append(s.errs, answer.err)
			s.answers[owner] = ownerAnswer{}
		case trusted:
			s.addOrphan(k, dependent, owner)
		}
	}
}

func (s *sweep) addOrphan(k *kinds.Kind, dependent client.Object, owner ownership.Ref) {
	c, key := s.collector, client.ObjectKeyFromObject(dependent)
	o := orphan{k.KeyOf(key), dependent.GetUID(), owner}
	since, seenBefore := c.missingSince[o]
	if !seenBefore {
		since = time.Now()
	} else if time.Since(since) >= c.grace {
		holder := plan.NewHolder(c.core.manager, owner, c.core.emptyScopeHash)
		s.cleanup.calls = append(s.cleanup.calls, &call{intent: releasing, opts: c.opts, kind: k, key: key, holder: holder, listed: dependent, live: true})
	}
	s.missingSince[o] = since
}
