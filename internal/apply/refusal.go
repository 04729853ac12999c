package apply

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/managed"
)

// answer deals with the error of an apply to an existing object. Unless it returns one, it has patched the object, or has noted in p
// how the next round is to go on.
func (c *call) answer(ctx context.Context, s *step, refusal error, p *progress) error {
	if !errs.RefusesChange(refusal) && !errs.BlamesOtherVersion(refusal) {
		return refusal
	}
	obj, err := c.turn.Confirm(ctx) // a cache's transform may have trimmed what is in the way
	if errs.IsTransient(err) {
		return err
	} else if err != nil {
		return refusal
	}

	k := c.request.Target.Kind
	if version := k.GVK.GroupVersion().String(); errs.BlamesOtherVersion(refusal) {
		if !managed.HasOtherVersions(obj, version) {
			return refusal
		}
		return c.prepare(ctx, s, kube.ManagedFieldsPatch(k, obj, managed.Relabel(obj, version)), p)
	}

	in := c.newInquiry(ctx, s, obj, refusal, p.admitted)
	isRepeated := p.refused != nil && p.refused.Error() == refusal.Error()
	p.refused = refusal
	// Nobody has taken a field since this very body was applied, so what differs is the work of admission.
	isUntouched := in.isLastApplied && len(s.live.drift) > 0 && c.body.isOwnedWhole(in.live)

	// 1. Remove what is in the way, unless the apply would fail all the same.
	if !isRepeated && !isUntouched && !errs.SaysImmutable(refusal) {
		patch, err := in.findClearing(ctx)
		if err != nil {
			return err
		}
		if len(patch) > 0 {
			if err := c.prepare(ctx, s, in.patchOf(patch), p); !errs.IsRefusal(err) {
				return err
			}
		}
	}

	// 2. Send what admission has made of the body.
	if !p.askedAdmission {
		p.askedAdmission = true
		if p.admitted, err = in.findAdmitted(ctx); err != nil || p.admitted.adopt(in.content, in.live) {
			return err
		}
	}
	if isUntouched {
		c.remember(c.stateOf(s.live.Object))
		return nil
	}

	// 3. Fail, or have the object replaced.
	if err := in.explain(ctx); err != nil {
		return err
	}
	p.immutable = refusal
	return nil
}

// prepare sends a patch that lets the step's apply pass. A dry run ends with it, so what the apply would change is guessed.
func (c *call) prepare(ctx context.Context, s *step, patch *kube.Patch, p *progress) error {
	err := c.turn.Prepare(ctx, patch, func(reply client.Object) []fields.Change {
		changes := changedFields(s.live.content, contentOf(reply))
		if c.dryRun {
			return fields.Combine(changes, c.changesOf(s, nil))
		}
		return changes
	})
	p.done = err == nil && c.dryRun
	return err
}
