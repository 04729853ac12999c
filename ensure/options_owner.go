package ensure

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/ownership"
)

// OwnedBy puts owner's exclusive claim on the object, and a controller ownerReference too wherever one is legal. An
// owner with the same name and a new UID is the same owner. Removals skip an object that owner does not hold.
//
// No Sync prunes a claim that was made this way: it is released by [Ensurer.EnsureAbsent], [Ensurer.Finalize] or the
// [Collector]. A [Set] that adds the object takes it over.
//
// The call adds no finalizer. So where the garbage collector would leave the object (as outside owner's namespace, or with
// [Shared], [Contribute] or [MetadataOnly]), ensuring it is [ErrInvalid] unless owner has [Ensurer.FinalizerName] and Finalize
// covers its kind, the object is retained, or [WithoutFinalizer] is given. A namespaced owner leaves its namespace only with [Allow].
//
// It does not take an object out of a Set: one that leaves its Set for OwnedBy is pruned. No removal is refused for want of the
// finalizer.
//
// The reference does not set blockOwnerDeletion. The operator needs delete on the object, since a server that enforces
// owner-reference permissions, as OpenShift does, asks for it when references change.
func OwnedBy(owner client.Object) Option {
	return func(s *settings) {
		s.set(ownedBy)
		s.options.Owner = owner
		if object.IsNil(owner) {
			s.options.Owner = nil
			s.refuse("the owner is nil: pass the object that is being reconciled")
		}
	}
}

// Anchor gives the object an ownerReference to clusterScoped wherever its owner cannot be one, so that tools such as
// Argo CD show it, and uninstalling the anchor removes it. The reference goes when no claim needs it any more.
// Pass the anchor as it was read from the cluster: the reference needs its UID.
//
// Argo CD shows anchored namespaced objects from version 3.3.
func Anchor(clusterScoped client.Object) Option {
	return func(s *settings) {
		s.set(anchor)
		if object.IsNil(clusterScoped) || clusterScoped.GetNamespace() != "" {
			s.refuse("%s needs a cluster-scoped object, since a reference across namespaces gets the dependent deleted: pass one", anchor)
			return
		}
		s.options.Anchor = clusterScoped
	}
}

// Shared makes the owner one of many, by claims alone. One that leaves takes its recorded entries along, and the last
// deletes the object, whatever it holds. It implies [PruneStale], and excludes [Exact]. Sharers must want the same rules and
// values: a new one that would change the rules, or a value in the others' records, is [ErrNotOwned].
//
// It is good for hundreds of owners. Beyond that, give the binding one owner, and add and remove subjects.
func Shared() Option { return func(s *settings) { s.set(shared) } }

// Retain keeps the object when its owner goes or no longer wants it, as for the only copy of a key. It gets no
// ownerReference, not even to an [Anchor]. A release takes off the claim and the record, leaves the rest, and adds the
// annotation rbackit/retained. The same owner, or its successor, gets the object back; any other needs [Adopt].
//
// What cannot be made again is retained without this option: a Namespace, a CRD, a PersistentVolume, a
// PersistentVolumeClaim, and an object with [InitialData]. See [Disposable].
//
// The claim stores the choice, also if the object's own write fails, so the last call that ensured it decides. As a default
// it leaves out roles and bindings, and also covers what the Set keeps or prunes. It needs an owner, and is [ErrInvalid]
// with [Shared] or [Contribute].
//
// No contributor can change or prune the keys that the owner leaves, and neither [AdoptControlled] nor [AdoptMatching] prunes a
// released object. If the owner goes without its finalizer, the claim stays: another owner then needs [Succeeds], or the claim
// must be released first.
func Retain() Option { return func(s *settings) { s.choose(retain, disposable) } }

// Disposable lets an object be deleted that would be retained (see [Retain]), with all that is in it, when its owner goes or
// no longer wants it. The claim stores the choice, so the object must have been ensured with it.
//
// Of Retain and Disposable, the one on the call wins over a default. Both on one call are [ErrInvalid].
func Disposable() Option { return func(s *settings) { s.choose(disposable, retain) } }

// ForeignPolicy says what to do about an existing object that the owner does not hold.
type ForeignPolicy int

const (
	// Refuse leaves the object alone, and fails with [ErrNotOwned]. It is the default.
	Refuse ForeignPolicy = iota
	// Skip leaves the object alone, and reports Skipped.
	Skip
	// Contribute adds entries to an existing object and records them, and releasing removes just those. It sets no
	// ownerReference, and ignores [Exact] and [Recreate]. Changing rules, a value that it did not add, or one that a
	// holder's record lists, is [ErrNotOwned].
	//
	// If the object does not exist, the call creates it, and none of these limits holds for that owner. It is deleted with the last
	// contributor, if no subject or data of others is left. But a role goes with its creator, the ServiceAccount "default"
	// always stays, and a Namespace, CRD, volume or volume claim goes only if it is [Disposable].
	// No other owner can adopt an object that a contributor has created.
	Contribute
	// Adopt makes the object the owner's, to be deleted with it. It never takes one that another owner holds, but does
	// take one that was retained for another.
	Adopt
)

// WhenForeign sets the [ForeignPolicy]. An unclaimed object whose controller is the owner is always adopted.
func WhenForeign(policy ForeignPolicy) Option {
	return func(s *settings) {
		s.set(whenForeign)
		if policy < Refuse || policy > Adopt {
			s.refuse("%s was given %d: use Refuse, Skip, Contribute or Adopt", whenForeign, policy)
			return
		}
		s.options.Foreign = [...]plan.ForeignPolicy{Refuse: plan.Refuse, Skip: plan.Skip, Contribute: plan.Contribute, Adopt: plan.Adopt}[policy]
	}
}

// Manages lists the kinds that [Set.Sync], [Ensurer.Finalize] and the [Collector] look through, which they need. It is
// for [New] and [Ensurer.With] only, and adds up. Keep a kind listed for as long as a cluster may hold objects of it.
//
// Roles and bindings are cleaned up also if no Ensurer of the same [New] lists their kind, where the operator may list them.
//
// A kind whose CRD is absent has no objects, and only a member of that kind fails. Sync asks for it again after five minutes, or
// once a call or [Ensurer.Handler] has met such an object.
func Manages(kinds ...client.Object) Option {
	return func(s *settings) {
		s.set(manages)
		s.options.Manages = slices.Concat(s.options.Manages, s.kinds(manages.String(), kinds))
	}
}

// InNamespaces makes [Set.Sync], [Ensurer.Finalize] and the [Collector] list namespaced kinds in these namespaces only,
// so that Roles there are enough. It is for [New] only, and adds up. Ensuring an object elsewhere for an owner is
// [ErrInvalid], since nothing would clean it up. Keep a namespace listed for as long as it may hold such objects.
func InNamespaces(namespaces ...string) Option {
	return func(s *settings) {
		s.set(inNamespaces)
		if len(namespaces) == 0 {
			s.refuse("%s was given no namespaces: name them, or drop the option to use all", inNamespaces)
		}
		for _, namespace := range namespaces {
			if len(validation.IsDNS1123Label(namespace)) > 0 {
				s.refuse("%s was given %q, which cannot be a namespace: correct it, or drop the option to use all", inNamespaces, namespace)
			}
		}
		s.namespaces = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.namespaces, namespaces))))
	}
}

// WithoutFinalizer keeps Sync from putting a finalizer on the owner, and a call with [OwnedBy] from asking for one. Clean-up
// is left to [Ensurer.Finalize] or the [Collector]. Given to [New], it also makes Sync remove a finalizer that is there,
// even if you added it yourself.
func WithoutFinalizer() Option { return func(s *settings) { s.set(withoutFinalizer) } }

// Allow bounds what is ensured. Policies add up, and all must agree. They are asked about each object as it would be stored,
// also if nothing is to change, and never hold up the removal of what an owner is known to hold. A call that one denies fails
// with [access.ErrDenied].
//
// Without a policy, or with [access.AtMost] alone, a namespaced owner has objects only in its own namespace. Any other is
// [ErrInvalid], and is not revoked for that. [access.Anywhere] lifts this, and so does a policy of your own: give one that
// ignores the place together with [access.OwnNamespace].
//
// In a [Set] a denial also revokes: a denied role is released with its bindings, as is a denied binding, and a denied
// ServiceAccount is no longer bound. Other denied members stay, so no data is lost. Members that are kept or have failed are
// judged as stored. [Set.Keep] takes no option, so give it to New, With or For. A policy that could not tell fails its member,
// which then only loses its stale subjects.
//
// Nothing is revoked before the next Sync, so watch what the policies read. docs/permissions.md says what they do not cover.
//
// Policies are asked again after a lost race. A binding's role is read from the cache if its kind is in [Manages]; otherwise that
// costs one request in each Sync, and needs get. A denied role or binding that does not exist costs up to three reads in each
// Sync.
func Allow(policies ...access.Policy) Option {
	return func(s *settings) {
		s.set(allow)
		if len(policies) == 0 || slices.ContainsFunc(policies, func(policy access.Policy) bool { return policy == nil }) {
			s.refuse("%s was given no policy, or a nil one, so it would bound nothing: pass one", allow)
			return
		}
		for _, policy := range policies {
			if !isPolicy(policy, access.Anywhere()) { // which need not be asked
				s.options.Policies = append(slices.Clip(s.options.Policies), policy)
			}
			if !isPolicy(policy, access.AtMost()) {
				s.options.ReachPolicies = append(slices.Clip(s.options.ReachPolicies), policy)
			}
		}
	}
}

// isPolicy reports whether two policies have the same code. That takes reflection, since functions cannot be compared.
func isPolicy(a, b access.Policy) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

// Trust sets which claims to trust; the default is all. A claim that policy rejects leads to no write: it is not
// released, keeps nothing alive, and is not made in the first place.
//
// Without it, whoever may edit an object and knows an owner's UID can have the object deleted, as with an ownerReference.
//
// The policy gets a deep copy of the object on each call.
func Trust(policy ownership.Policy) Option {
	return func(s *settings) {
		s.set(reaching)
		s.options.Trust = policy
		if policy == nil {
			s.refuse("ensure.Trust was given a nil policy: pass one")
		}
	}
}

// AdoptMatching is for upgrades, and for [Ensurer.For] only. Objects that match selector, carry no claim and have no
// other controller count as the Set's, and are deleted if it does not want them. So selector must match that Set's
// objects alone, wherever the owner may write (see [Allow]). Elsewhere nothing is deleted.
func AdoptMatching(selector labels.Selector) Option {
	return func(s *settings) {
		s.set(adoptMatching)
		s.options.Adopt = selector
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
		s.options.AdoptControlled = slices.Concat(s.options.AdoptControlled, s.kinds(adoptControlled.String(), kinds))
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
//
// A kept member is taken over too, with its content as it is and the Set's [Anchor] and [Retain]. A former manager's finalizer
// goes by the kinds in [Manages]. The former release gets [ErrNotOwned] for what has moved.
func Succeeds(former ownership.Claim) Option {
	return func(s *settings) {
		s.set(succeeds)
		former := former
		former.Mode, former.Owner.UID = 0, ""
		if former == (ownership.Claim{}) {
			s.refuse("%s was given a claim that names nobody: set the former Manager, Owner or Scope", succeeds)
		}
		s.options.Formers = append(slices.Clip(s.options.Formers), former)
		if syncer.IsFormerManager(former) {
			s.options.FormerRecordKeys = append(slices.Clip(s.options.FormerRecordKeys), syncer.OwnerlessRecordKey(former.Manager))
		}
	}
}
