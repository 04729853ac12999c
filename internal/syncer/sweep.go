package syncer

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

// sweep finds what one pass of a Collector is to release.
type sweep struct {
	*Collector
	state *State
	// gone has each owner asked for once.
	gone         map[ownership.Ref]bool
	stillMissing map[orphan]time.Time
	errs         []error
}

func (s *sweep) lookThrough(ctx context.Context, k managedKind) {
	// It keeps no more of a listed object than this.
	type claimed struct {
		key    client.ObjectKey
		claims []ownership.Claim
	}
	var objects []claimed
	s.syncer.inventory.Claimed(ctx, k.Kind, &s.state.gaps, func(obj client.Object) {
		if claims := s.claimsOn(obj); len(claims) > 0 {
			objects = append(objects, claimed{client.ObjectKeyFromObject(obj), claims})
		}
	})
	for _, obj := range objects {
		// The Trust policy needs the whole object, which is not fetched for an owner that is known to exist.
		if slices.ContainsFunc(obj.claims, s.mayBeGone) {
			s.lookAt(ctx, k.Kind.Kind, obj.key)
		}
	}
}

// lookAt adds a release for each trusted claim on the object whose owner has been gone for long enough.
func (s *sweep) lookAt(ctx context.Context, k *kinds.Kind, key client.ObjectKey) {
	server, reads := s.syncer.Client, &s.options.Reads
	dependent, err := server.GetLive(ctx, reads, k, key)
	if other := (*kube.OtherVersion)(nil); errors.As(err, &other) {
		k = other.Served
		dependent, err = server.GetLive(ctx, reads, k, key)
	}
	if apierrors.IsForbidden(err) { // a claim may be forged on an object that the operator can list, but not get
		dependent, err = server.ListOne(ctx, reads, k, key)
	}
	if err != nil {
		s.errs = append(s.errs, errs.About(k.GVK.Kind, key, k.Explain(err)))
	}
	if dependent == nil {
		return
	}
	for _, found := range s.claimsOn(dependent) {
		trusted, err := s.trusts(found.Owner, dependent)
		if err != nil {
			s.errs = append(s.errs, errs.About(k.GVK.Kind, key, err))
			return
		}
		if trusted && s.hasGone(ctx, found.Owner) {
			s.addOrphan(k, dependent, plan.NewHolder(found.Manager, found.Owner, s.syncer.emptyScopeHash))
		}
	}
}

func (s *sweep) mayBeGone(found ownership.Claim) bool {
	gone, asked := s.gone[found.Owner]
	return gone || !asked
}

func (s *sweep) hasGone(ctx context.Context, owner ownership.Ref) bool {
	gone, asked := s.gone[owner]
	if !asked {
		var err error
		if gone, err = s.isGone(ctx, owner); err != nil {
			s.errs = append(s.errs, err)
		}
		s.gone[owner] = gone
	}
	return gone
}

func (s *sweep) addOrphan(k *kinds.Kind, dependent client.Object, holder *plan.Holder) {
	key := client.ObjectKeyFromObject(dependent)
	o := orphan{k.KeyOf(key), dependent.GetUID(), holder.ClaimKey}
	since, seenBefore := s.missingSince[o]
	if !seenBefore {
		since = time.Now()
	} else if time.Since(since) >= s.grace {
		s.state.addRelease(&Call{Intent: collect, Kind: k, Key: key, Options: s.options, Holder: holder, Live: true, seen: dependent})
	}
	s.stillMissing[o] = since
}
