package ensure

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ownership"
)

// AdoptMatching is for upgrades, and for [Ensurer.For] only. Objects that match selector, carry no claim and have no
// other controller count as the Set's, and are deleted if it does not want them. So selector must match that Set's
// objects alone, wherever the owner may write (see [Allow]). Elsewhere nothing is deleted.
func AdoptMatching(selector labels.Selector) Option {
	return func(s *settings) {
		s.set(adoptMatching)
		s.adopt = selector
	}
}

// AdoptControlled is for the upgrade from SetControllerReference, and for [Ensurer.For] only. Objects of these kinds that
// carry no claim, and whose controller is the owner, count as the Set's, and are deleted if it does not want them. So
// the Set must be the owner's only one, and have all that the operator writes of these kinds for that owner.
//
// The kinds must be among those given to [Manages]. Sync looks for them in the cache, unless they are [Uncached].
func AdoptControlled(kinds ...client.Object) Option {
	return func(s *settings) {
		s.set(adoptControlled)
		if len(kinds) == 0 {
			s.refuse("%s was given no kinds: pass empty objects, such as &rbacv1.Role{}", adoptControlled)
		}
		s.adoptControlled = slices.Concat(s.adoptControlled, s.kinds(adoptControlled.String(), kinds))
	}
}

// Succeeds is for a renamed operator, API group or scope: what former has claimed counts as the Set's. Wanted objects are
// taken over in place, with their UIDs and what others added, and the rest is pruned. An unclaimed object that the former
// owner controls is taken over if it is wanted, and never pruned. A former manager's finalizer gives way to this one's
// once that manager holds nothing for the owner. A [Trust] policy must trust the former owner too.
//
// An empty Manager or Scope is the Set's own, and Mode is ignored. An Owner with both Kind and Name is taken as it is; in
// any other, each empty field is the owner's own, so that ownership.Ref{Group: "old.example.com"} serves every owner.
//
// It is for [New], [Ensurer.With] and [Ensurer.For], and adds up. As a default of the Ensurer it also holds for
// [Ensurer.Finalize], in every scope, and unless it names a Scope for single calls and the [Collector].
func Succeeds(former ownership.Claim) Option {
	return func(s *settings) {
		s.set(succeeds)
		former := former
		former.Mode, former.Owner.UID = 0, ""
		if former == (ownership.Claim{}) {
			s.refuse("%s was given a claim that names nobody: set the former Manager, Owner or Scope", succeeds)
		}
		s.formers = append(slices.Clip(s.formers), former)
		if isFormerManager(former) {
			s.formerRecordKeys = append(slices.Clip(s.formerRecordKeys), ownerlessRecordKey(former.Manager))
		}
	}
}
