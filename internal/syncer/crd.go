package syncer

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/uses"
)

// A Set may hold a CRD and objects of its kind. The server knows nothing of that kind until the CRD is established.

const (
	crdPatience = 10 * time.Second
	crdPoll     = 50 * time.Millisecond
)

// definition is what a CRD of the Set says about its kind.
type definition struct {
	crd        kinds.Key
	namespaced bool
}

// Define notes obj if it is a CRD. It must be called with all that the Set was given, before the first is identified.
func (s *Set) Define(obj client.Object) {
	if k, isNil := kinds.BuiltInOf(obj); k != nil || isNil {
		return
	}
	if gvk, _ := object.Kind(obj, s.Options.Scheme); gvk.GroupKind() != kinds.CRD.Value() {
		return
	}
	if defined, ok := uses.DefinitionOf(obj); ok {
		if s.crds == nil {
			s.crds = map[kinds.ID]definition{}
		}
		s.crds[defined.Kind] = definition{kinds.Key{Kind: kinds.CRD, Object: client.ObjectKey{Name: obj.GetName()}}, defined.Namespaced}
	}
}

// Scoped returns k with the scope that a CRD of the Set gives it, unless the server has told the scope: that cannot be changed.
// s may be nil.
func (s *Set) Scoped(k *kinds.Kind) *kinds.Kind {
	if s == nil || !k.Unmapped {
		return k
	}
	defined, ok := s.crds[k.ID]
	if !ok {
		return k
	}
	scoped := *k
	scoped.Namespaced = defined.namespaced
	return &scoped
}

// CheckScope refuses a kind whose CRD in the Set has another scope than the client knows. If that CRD has been replaced, the
// client would send the member to the wrong place, where no clean-up could follow.
func (s *Set) CheckScope(k *kinds.Kind) error {
	if defined, ok := s.crds[k.ID]; ok && defined.namespaced != k.Namespaced {
		return errs.Errorf(errs.ErrImmutable, "its CRD %s has another scope in the Set than the client knows: keep the scope, "+
			"or delete the CRD and restart the operator", defined.crd.Object.Name)
	}
	return nil
}

// crdOf returns the member that defines the kind of m, or nil.
func (s *Set) crdOf(m *Call) *Call {
	if defined, ok := s.crds[m.Kind.ID]; ok {
		return s.byKey[defined.crd]
	}
	return nil
}

// awaitCRDs waits for the CRDs whose objects could not be written yet.
func awaitCRDs(s *State) (steps []Step) {
	if len(s.crds) == 0 || s.Options.DryRun {
		return nil
	}
	awaited := sets.New[*Call]()
	for _, m := range s.members {
		crd := s.crdOf(m)
		if crd == nil || m.Intent != Ensure || m.Refusal != nil {
			continue
		}
		if !awaited.Has(crd) && !s.hasTaken(crd, awaitCRD) && isComing(crd.Outcome.Stored, m.Kind) {
			awaited.Insert(crd)
			steps = append(steps, Step{Call: crd, Action: awaitCRD})
		}
	}
	return steps
}

// isComing reports whether the server has yet to serve k by this CRD, and can be expected to.
func isComing(crd client.Object, k *kinds.Kind) bool {
	// The fake client gives no UID, and establishes nothing.
	if crd == nil || crd.GetUID() == "" || crd.GetDeletionTimestamp() != nil {
		return false
	}
	defined, ok := uses.DefinitionOf(crd)
	if !ok { // it is only metadata
		return k.Unmapped
	}
	return uses.Serves(crd, k.GVK.Version) && (k.Unmapped || !defined.Established)
}

// awaitCRD returns once the CRD is established, and discovery has the versions that it serves to members.
func (r *runner) awaitCRD(ctx context.Context, crd *Call) Outcome {
	r.hasWaited.Store(true)
	established := false
	var readErr error
	_ = wait.PollUntilContextTimeout(ctx, crdPoll, crdPatience, true, func(context.Context) (done bool, _ error) {
		if !established {
			var stored client.Object
			if stored, readErr = r.Client.GetLive(ctx, &crd.Options.Reads, crd.Kind.WithBody(), crd.Key); stored == nil {
				return !errs.IsTransient(readErr), nil
			}
			defined, _ := uses.DefinitionOf(stored)
			established = defined.Established
		}
		return established && r.servesMembersOf(crd), nil
	})
	switch {
	case established:
		return Outcome{}
	case readErr != nil || ctx.Err() != nil:
		return Outcome{Err: crd.explain(cmp.Or(ctx.Err(), readErr))}
	}
	return Outcome{Err: crd.explain(errs.Errorf(errs.ErrMissing, "it was not established within %s: see its conditions", crdPatience))}
}

func (r *runner) servesMembersOf(crd *Call) bool {
	for _, m := range r.state.members {
		isAwaited := m.Kind.Unmapped && r.state.crdOf(m) == crd && isComing(crd.Outcome.Stored, m.Kind)
		if isAwaited && !r.Client.Discover(m.Kind.GVK) {
			return false
		}
	}
	return true
}
