package apply

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
)

// inquiry finds out by dry runs why validation has refused a body. It stores nothing.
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

func (c *call) newInquiry(ctx context.Context, s *step, obj client.Object, refusal error, known admitted) *inquiry {
	in := &inquiry{call: c, live: c.stored(obj), refusal: refusal, causes: causesOf(refusal), isLastApplied: !c.isNewTo(s.live.Object)}
	in.content = c.body.contentFor(in.live)
	known.adopt(in.content, in.live)
	in.tryCreate = sync.OnceValue(func() error {
		_, err := c.turn.TryCreate(ctx, in.asNew())
		return err
	})
	return in
}

// asNew returns the body for a dry run beside the stored object.
func (in *inquiry) asNew() client.Object {
	return in.body.object(in.body.withoutAllocated(in.live), &fields.Metadata{})
}

// isInvalid reports whether validation refuses the body also as a new object. If something else does, such as a quota or a
// policy against further objects, that says nothing about the body.
func (in *inquiry) isInvalid() (bool, error) {
	err := in.tryCreate()
	if errs.IsTransient(err) {
		return false, err
	}
	return apierrors.IsInvalid(err) && !errs.IsDenial(err), nil
}

// findClearing returns the patch that removes what is in the way of the body, if there is such a thing.
func (in *inquiry) findClearing(ctx context.Context) ([]kube.Operation, error) {
	if in.dryRun {
		if patch, err := in.foreseeMigration(ctx); err != nil || len(patch) > 0 {
			return patch, err
		}
	}
	pairs := pairsOf(in.content, in.live)
	patch, suspects := removeObstacles(in.content, in.live, in.causes), suspectsOf(pairs, in.causes, in.isLastApplied)
	if len(patch) == 0 && len(suspects) == 0 {
		return nil, nil
	}
	if !in.isLastApplied { // nobody must lose a field for a body that is invalid itself
		if invalid, err := in.isInvalid(); invalid || err != nil {
			return nil, err
		}
	}

	// The next round finds any suspect that matters, but a dry run has none.
	if len(patch) > 0 && !in.dryRun {
		return patch, nil
	}
	for _, suspect := range suspects {
		found, err := suspect.clear(func(trial []kube.Operation) (refusal, err error) { return in.try(ctx, trial) })
		if err != nil {
			return nil, err
		}
		patch = join(patch, found)
	}
	if len(patch) > 0 && in.dryRun {
		if refusal, err := in.try(ctx, join(patch, restoreAll(pairs))); err != nil || sharesCause(in.causes, refusal) {
			return nil, err
		}
	}
	return patch, nil
}

// foreseeMigration is for a dry run, which cannot move fields to us. If the apply would pass after that, it returns a patch that
// does about the same.
func (in *inquiry) foreseeMigration(ctx context.Context) ([]kube.Operation, error) {
	entries := in.body.migrateManagedFields(in.live, migrationOf(in.request, in.live.Object))
	if entries == nil {
		return nil, nil
	}
	migrated := object.Copy(in.live.Object)
	migrated.SetManagedFields(entries)
	patch := restoreAll(pairsOf(in.content, in.stored(migrated)))
	removes := slices.ContainsFunc(patch, func(operation kube.Operation) bool { return operation.Op == "remove" })
	if invalid, err := in.isInvalid(); !removes || invalid || err != nil {
		return nil, err
	}
	if refusal, err := in.try(ctx, patch); refusal != nil || err != nil {
		return nil, err
	}
	return patch, nil
}

// findAdmitted tries the body as a new object. Under its own name that would be told AlreadyExists, without a reply to look at.
func (in *inquiry) findAdmitted(ctx context.Context) (admitted, error) {
	found, renamed := admitted{isLastApplied: in.isLastApplied, causes: in.causes}, in.asNew()
	renamed.SetGenerateName(renamed.GetName())
	renamed.SetName("")
	reply, err := in.turn.TryCreate(ctx, renamed)
	if errs.IsTransient(err) {
		return found, err
	}
	if created, ok := reply.(*unstructured.Unstructured); ok {
		if fresh, err := in.request.Target.Kind.FromUnstructured(created); err == nil { // so that both are spelt alike
			found.fresh = contentOf(fresh)
		}
	}
	return found, nil
}

// explain returns the error for a refusal that nothing could mend, or nil if a new object would.
func (in *inquiry) explain(ctx context.Context) error {
	if invalid, err := in.isInvalid(); err != nil {
		return err
	} else if invalid {
		return errs.Errorf(errs.ErrInvalid, "%w: correct the desired object", in.tryCreate())
	}
	// Such a cause may be about anything, even the status, and is no reason to delete.
	lacksField := slices.ContainsFunc(in.causes, errs.LacksField)
	switch saysImmutable := errs.SaysImmutable(in.refusal); {
	case saysImmutable && lacksField:
		return errs.Errorf(errs.ErrImmutable, "%w: keep what is stored, or delete the object by hand", in.refusal)
	case saysImmutable:
		return nil
	}

	// A new object could have the body. If this one cannot, even without any field of others, it is for what it has been.
	isValid := in.tryCreate() == nil || errs.IsOverQuota(in.tryCreate())
	if isValid && !lacksField {
		if refusal, err := in.try(ctx, in.bodyAlone()); err != nil || sharesCause(in.causes, refusal) {
			return err
		}
	}
	switch conflicting := in.foreignFields(); {
	case conflicting != "":
		return errs.Errorf(errs.ErrInvalid, "%w: others have set %s, so want what goes with that, or have them remove it", in.refusal, conflicting)
	case isValid:
		return errs.Errorf(errs.ErrInvalid, "%w: the desired object is valid, but not with what is stored: change it, or patch out by hand what is in its way", in.refusal)
	}
	return errs.Errorf(errs.ErrInvalid, "%w: correct the desired object, unless a new one would pass, which could not be tried (%v)", in.refusal, in.tryCreate())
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

// foreignFields names the first few fields of others that the causes point to: what they have added to a map, and lists with their items.
func (in *inquiry) foreignFields() string {
	const most = 5
	var names []string
	for _, p := range pairsOf(in.content, in.live) {
		for _, name := range namesIn(p.stored, nil) {
			field := p.field(name)
			isAdded := p.sent[name] == nil && p.isNamedBy(in.causes)
			isInItem := slices.ContainsFunc(in.causes, func(cause metav1.StatusCause) bool {
				rest, isBelow := strings.CutPrefix(cause.Field, field.name+"[]")
				return isBelow && !strings.Contains(rest, "[]")
			})
			if field.has(foreign) && (isAdded || isInItem) {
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
