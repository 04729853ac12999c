package apply

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
)

// The server does not always say what is in the way: the rollingUpdate that it has defaulted itself, the source ranges of
// somebody who has made a Service a LoadBalancer, the other branch of a oneOf. Dry runs can tell. But that an apply would pass
// without a field proves little, since it would also without another's limit. So only a default is a suspect, or a field
// whose owner has displaced one of ours.

// suspect is a map of the stored object that may have a field which is in the way.
type suspect struct {
	// restore makes the map as the apply would. Each of removals takes out a field that the body does not have.
	restore, removals []kube.Operation
}

// suspectsOf returns the maps worth trying. isLastApplied says that the body is the one that was last applied, so that
// somebody must have removed whatever the object lacks of it.
func suspectsOf(pairs []pair, causes []metav1.StatusCause, isLastApplied bool) (suspects []suspect) {
	for _, p := range pairs {
		if !p.isNamedBy(causes) {
			continue
		}
		s := suspect{restore: p.restore()}
		displacers, lostField := p.displacers()
		var unnamed []kube.Operation
		for _, name := range p.unsent() {
			field := p.field(name)
			allDisplaced := displacers.HasAll(field.foreignManagers()...) || lostField && isLastApplied
			switch {
			case !allDisplaced || p.isDropped(name) || p.isSafeguard(name):
			case mentions(causes, name): // the likeliest, and so the first to be tried
				s.removals = append(s.removals, remove(field))
			default:
				unnamed = append(unnamed, remove(field))
			}
		}
		if s.removals = append(s.removals, unnamed...); len(s.restore) > 0 && len(s.removals) > 0 {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// isNamedBy reports whether a cause names the map, one of its fields, a map that holds it, or no field at all. Some causes have the
// field's Go name, such as spec.LoadBalancerSourceRanges.
func (p pair) isNamedBy(causes []metav1.StatusCause) bool {
	prefix := strings.TrimPrefix(p.name+".", ".")
	return slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		rest, isBelow := strings.CutPrefix(cause.Field, prefix)
		isField := isBelow && (!strings.Contains(rest, ".") || p.stored[rest] != nil) // a key may have dots
		return errs.LacksField(cause) || strings.HasPrefix(prefix, cause.Field+".") || isField
	})
}

func mentions(causes []metav1.StatusCause, name string) bool {
	return slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		return strings.Contains(strings.ToLower(cause.Field+" "+errs.Complaint(cause)), strings.ToLower(name))
	})
}

// unsent returns the sorted fields of the stored map that the body does not have.
func (p pair) unsent() []string {
	return sets.List(sets.KeySet(p.stored).Difference(sets.KeySet(p.sent)))
}

// isDropped reports whether the apply itself removes an unsent field.
func (p pair) isDropped(name string) bool {
	field := p.field(name)
	return field.has(ownApply) && !field.has(notOwnApply)
}

// restore returns the patch that does to the map what the apply would. The maps and keyed lists in it are left as they are,
// since they may hold fields of others.
func (p pair) restore() (patch []kube.Operation) {
	for _, name := range sets.List(sets.KeySet(p.sent)) {
		field, sent, stored := p.field(name), p.sent[name], p.stored[name]
		isMerged := asMap(stored) != nil || field.has(anyBelow)
		if stored == nil || !isMerged && !contains(stored, sent) {
			patch = append(patch, set(field, sent))
		}
	}
	for _, name := range p.unsent() {
		if p.isDropped(name) {
			patch = append(patch, remove(p.field(name)))
		}
	}
	return patch
}

func restoreAll(pairs []pair) (patch []kube.Operation) {
	for _, p := range pairs {
		patch = append(patch, p.restore()...)
	}
	return patch
}

// join returns first, and those operations of second that are about other fields.
func join(first, second []kube.Operation) []kube.Operation {
	return slices.Concat(first, slices.DeleteFunc(slices.Clone(second), func(later kube.Operation) bool {
		return slices.ContainsFunc(first, func(earlier kube.Operation) bool { return strings.HasPrefix(later.Path+"/", earlier.Path+"/") })
	}))
}

// displacers returns the managers that have overwritten a string of the body, and whether the map has lost a field of it.
// A number or a boolean does not count: whoever tunes one, as an autoscaler does, has not put something else in our place.
func (p pair) displacers() (managers sets.Set[string], lostField bool) {
	managers = sets.New[string]()
	for name, sent := range p.sent {
		switch field := p.field(name); {
		case p.stored[name] == nil:
			// The server omits a zero value, which we then own still, and nobody owns an empty keyed list.
			wasOmitted := field.has(ownApply) || asList(sent) != nil && isEmpty(sent)
			lostField = lostField || !wasOmitted
		case p.hasOtherText(name):
			managers.Insert(field.foreignManagers()...)
		}
	}
	return managers, lostField
}

// isSafeguard reports whether a field of the stored map must stay, even if the apply can never pass because of it. Somebody has
// set it to protect the cluster or the workload, and only they can say that it is not needed.
func (p pair) isSafeguard(name string) bool {
	inSafeguard := strings.HasSuffix(p.name, ".securityContext") || strings.HasSuffix(p.name, ".limits")
	hasItems := len(p.field(name).identities().keys) > 0
	return inSafeguard || hasItems || holdsSafeguard(name, p.stored[name])
}

func holdsSafeguard(name string, value any) bool {
	switch name {
	case "limits", "replicas", "minReplicas", "securityContext", "hostUsers", "containers", "initContainers", "sidecars":
		return !isEmpty(value)
	}
	for name, field := range asMap(value) {
		if holdsSafeguard(name, field) {
			return true
		}
	}
	return slices.ContainsFunc(asList(value), func(item any) bool { return holdsSafeguard("", item) })
}

// clear returns the patch that restores the map and removes what is in the way, or nil if there is no such field. try makes a dry
// run, and returns its refusal, if any.
func (s suspect) clear(try func([]kube.Operation) (refusal, err error)) ([]kube.Operation, error) {
	// If a policy denies the restore, validation has passed it.
	if refusal, err := try(s.restore); err != nil || !errs.RefusesChange(refusal) {
		return nil, err
	}
	for _, removal := range s.removals {
		patch := append(slices.Clip(s.restore), removal)
		if refusal, err := try(patch); refusal == nil {
			return patch, err
		}
	}
	if len(s.removals) == 1 {
		return nil, nil
	}

	// Several may be in the way together. Remove all, and put back each that can stay.
	needed := s.removals
	if refusal, err := try(slices.Concat(s.restore, needed)); err != nil || refusal != nil {
		return nil, err
	}
	for i := len(needed) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(needed), i, i+1)
		refusal, err := try(slices.Concat(s.restore, fewer))
		if err != nil {
			return nil, err
		}
		if refusal == nil {
			needed = fewer
		}
	}
	return slices.Concat(s.restore, needed), nil
}
