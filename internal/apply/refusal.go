package apply

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/managed"
	"github.com/rbackit/rbackit/internal/object"
)

// remedy is what has been done about a refusal.
type remedy uint8

const (
	// accepted means that the object is as near to the body as it can be.
	accepted remedy = iota
	// patched means that the way has been cleared for another apply.
	patched
	// replacement means that only a new object can have the body.
	replacement
)

// answer deals with the error of an apply to an existing object. previous is the refusal of the round before, if any. An error
// ends the attempt.
func (c *call) answer(ctx context.Context, s *step, refusal, previous error) (remedy, error) {
	if !errs.RefusesChange(refusal) && !errs.BlamesOtherVersion(refusal) {
		return 0, refusal
	}
	obj, err := c.turn.Confirm(ctx) // a cache's transform may have trimmed what is in the way
	if errs.IsTransient(err) {
		return 0, err
	} else if err != nil {
		return 0, refusal
	}
	k, live := c.request.Target.Kind, newStored(obj, c.request.Manager)

	if version := k.GVK.GroupVersion().String(); errs.BlamesOtherVersion(refusal) {
		if !managed.HasOtherVersions(obj, version) {
			return 0, refusal
		}
		return patched, c.prepare(ctx, s, kube.ManagedFieldsPatch(k, obj, managed.Relabel(obj, version)))
	}

	// Nobody has taken a field since this very body was applied. So admission has changed an immutable one on creation, and would
	// do so again to a new object.
	isLastApplied := !c.isNewTo(s.live.Object)
	if isLastApplied && len(s.live.drift) > 0 && c.body.isOwnedWhole(live) {
		c.remember(c.stateOf(s.live.Object))
		return accepted, nil
	}

	in := &inquiry{call: c, live: live, content: c.body.contentFor(live), refusal: refusal, causes: causesOf(refusal), isLastApplied: isLastApplied}
	in.tryCreate = sync.OnceValue(func() error { return c.turn.TryCreate(ctx, c.body.object(c.body.content, &fields.Metadata{})) })
	if isRepeated := previous != nil && previous.Error() == refusal.Error(); !isRepeated {
		if cleared, err := in.clearWay(ctx, s); cleared || err != nil {
			return patched, err
		}
	}
	return in.explain(ctx)
}

// prepare sends a patch that lets the step's apply pass. A dry run ends with it, so what the apply would change is guessed.
func (c *call) prepare(ctx context.Context, s *step, patch *kube.Patch) error {
	return c.turn.Prepare(ctx, patch, func(reply client.Object) []fields.Change {
		changes := changedFields(s.live.content, contentOf(reply))
		if c.dryRun {
			return fields.Combine(changes, c.changesOf(s, nil))
		}
		return changes
	})
}

// inquiry finds out why validation has refused a body.
type inquiry struct {
	*call
	live    *stored
	content map[string]any
	refusal error
	causes  []metav1.StatusCause
	// isLastApplied says that the server has accepted this very body before.
	isLastApplied bool
	// tryCreate is a dry run of the body as a new object. It is made at most once.
	tryCreate func() error
}

// clearWay patches out what is in the way of the body. If the body is invalid itself, nobody must lose a field for it.
func (in *inquiry) clearWay(ctx context.Context, s *step) (cleared bool, err error) {
	if patch := removeObstacles(in.content, in.live, in.causes); len(patch) > 0 {
		if !in.isLastApplied && errs.IsTransient(in.tryCreate()) {
			return false, in.tryCreate()
		}
		if in.isLastApplied || !sharesCause(in.causes, in.tryCreate()) {
			if err := in.prepare(ctx, s, in.patchOf(patch)); !errs.IsRefusal(err) {
				return err == nil, err
			}
		}
	}

	suspects := suspectsOf(pairsOf(in.content, in.live), in.causes, in.isLastApplied)
	if len(suspects) == 0 || errs.SaysImmutable(in.refusal) {
		return false, nil
	}
	if !in.isLastApplied {
		if valid, err := in.isValid(); !valid {
			return false, err
		}
	}
	var patch []kube.Operation
	for _, suspect := range suspects {
		found, err := suspect.clear(func(trial []kube.Operation) (refusal, err error) { return in.try(ctx, trial) })
		if err != nil {
			return false, err
		}
		patch = append(patch, found...)
	}
	if len(patch) == 0 {
		return false, nil
	}
	if err := in.prepare(ctx, s, in.patchOf(patch)); !errs.IsRefusal(err) {
		return err == nil, err
	}
	return false, nil
}

// explain classes a refusal that nothing could clear.
func (in *inquiry) explain(ctx context.Context) (remedy, error) {
	// Such a cause may be about anything, even the status, and is no reason to delete.
	lacksField := slices.ContainsFunc(in.causes, errs.LacksField)
	switch saysImmutable := errs.SaysImmutable(in.refusal); {
	case saysImmutable && lacksField:
		return 0, errs.Errorf(errs.ErrImmutable, "%w: keep what is stored, or delete the object by hand", in.refusal)
	case saysImmutable:
		return replacement, nil
	}
	if valid, err := in.isValid(); err != nil {
		return 0, err
	} else if !valid {
		return 0, errs.Errorf(errs.ErrInvalid, "%w: correct the desired object", in.refusal)
	}

	// A new object could have the body. If this one cannot, even without any field of others, it is for what it has been.
	if !lacksField {
		refusal, err := in.try(ctx, in.bodyAlone())
		if err != nil || sharesCause(in.causes, refusal) {
			return replacement, err
		}
	}
	if conflicting := in.foreignFields(); conflicting != "" {
		return 0, errs.Errorf(errs.ErrInvalid, "%w: others have set %s, so want what goes with that, or have them remove it", in.refusal, conflicting)
	}
	return 0, errs.Errorf(errs.ErrInvalid, "%w: the desired object is valid, but not with what is stored: change it, or patch out by hand what is in its way", in.refusal)
}

// isValid reports whether the body passes validation as a new object. The quota, and a Service's own address and ports, are
// taken by the stored one.
func (in *inquiry) isValid() (bool, error) {
	err := in.tryCreate()
	if errs.IsTransient(err) {
		return false, err
	}
	return err == nil || errs.IsOverQuota(err) || errs.IsAllocated(err), nil
}

func (in *inquiry) try(ctx context.Context, patch []kube.Operation) (refusal, err error) {
	if err = in.turn.TryPatch(ctx, in.patchOf(patch)); errs.IsRefusal(err) {
		return err, nil
	}
	return nil, err
}

func (in *inquiry) patchOf(operations []kube.Operation) *kube.Patch {
	return kube.PatchOf(in.request.Target.Kind, in.live.Object, operations)
}

// bodyAlone returns the patch, for a dry run only, that replaces all content by the body's.
func (in *inquiry) bodyAlone() (patch []kube.Operation) {
	for _, name := range namesIn(in.content, in.live.content) {
		switch field := (place{}).field(name); {
		case !isBody(name):
		case in.content[name] == nil:
			patch = append(patch, remove(field))
		default:
			patch = append(patch, set(field, in.content[name]))
		}
	}
	return patch
}

// foreignFields names the first few fields that others have added to the maps which the causes name.
func (in *inquiry) foreignFields() string {
	const most = 5
	var names []string
	for _, p := range pairsOf(in.content, in.live) {
		for _, name := range p.unsent() {
			if field := p.field(name); field.has(foreign) && p.isNamedBy(in.causes) {
				names = append(names, fmt.Sprintf("%s (%s)", object.Quote(field.name), object.Quote(strings.Join(field.foreignManagers(), ", "))))
			}
		}
	}
	if names = slices.Compact(names); len(names) > most {
		names = append(names[:most], "and more")
	}
	return strings.Join(names, ", ")
}

// The server counts the items of what it would have stored, not of what it has. And it may put a map's key in brackets.
var (
	listIndex = regexp.MustCompile(`\[\d+\]`)
	mapKey    = regexp.MustCompile(`\[([^\]]+)\]`)
)

// causesOf returns the causes of a refusal, with their fields as a place names them.
func causesOf(refusal error) []metav1.StatusCause {
	causes := slices.Clone(errs.Causes(refusal))
	for i := range causes {
		causes[i].Field = mapKey.ReplaceAllString(listIndex.ReplaceAllString(causes[i].Field, "[]"), ".$1")
	}
	return causes
}

// sharesCause reports whether a refusal, which may be nil, makes one of these complaints.
func sharesCause(causes []metav1.StatusCause, refusal error) bool {
	return slices.ContainsFunc(causesOf(refusal), func(a metav1.StatusCause) bool {
		return slices.ContainsFunc(causes, func(b metav1.StatusCause) bool {
			return a.Field == b.Field && errs.Complaint(a) == errs.Complaint(b)
		})
	})
}
