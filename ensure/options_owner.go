package ensure

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// OwnedBy puts owner's exclusive claim on the object, and a controller ownerReference too wherever one is legal. An
// owner with the same name and a new UID is the same owner. Removals skip an object that owner does not hold.
//
// No Sync prunes a claim that was made this way, and no finalizer goes on the owner: the claim is released by
// [Ensurer.EnsureAbsent], [Ensurer.Finalize] or the [Collector]. A [Set] that adds the object takes it over.
func OwnedBy(owner client.Object) Option {
	return func(s *settings) {
		s.set(ownedBy)
		s.owner = owner
		if object.IsNil(owner) {
			s.owner = nil
			s.refuse("the owner is nil: pass the object that is being reconciled")
		}
	}
}

// Anchor gives the object an ownerReference to clusterScoped wherever its owner cannot be one, so that tools such as
// Argo CD show it, and uninstalling the anchor removes it. The reference goes when no claim needs it any more.
// Pass the anchor as it was read from the cluster: the reference needs its UID.
func Anchor(clusterScoped client.Object) Option {
	return func(s *settings) {
		s.set(anchor)
		if object.IsNil(clusterScoped) || clusterScoped.GetNamespace() != "" {
			s.refuse("%s needs a cluster-scoped object, since a reference across namespaces gets the dependent deleted: pass one", anchor)
		}
		s.anchor = clusterScoped
	}
}

// Shared makes the owner one of many, by claims alone. One that leaves takes its recorded entries along, and the last
// deletes the object. It implies [PruneStale], and excludes [Exact]. Sharers must want the same rules and values.
//
// It is good for hundreds of owners. Beyond that, give the binding one owner, and add and remove subjects.
func Shared() Option { return func(s *settings) { s.set(shared) } }

// Retain keeps the object when its owner goes or no longer wants it, as for the only copy of a key. It gets no
// ownerReference, not even to an [Anchor]. A release takes off the claim and the record, leaves the rest, and adds the
// annotation rbackit/retained. The next owner that wants such an object gets it, unless it only means to [Contribute].
//
// The claim stores the choice, so the last call that ensured the object decides. As a default it leaves bindings out,
// and also covers what the Set prunes. It needs an owner, and is [ErrInvalid] with [Shared] or [Contribute].
func Retain() Option { return func(s *settings) { s.set(retain) } }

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
	// If the object does not exist, the call creates it and holds it exclusively, so releasing deletes it. For an object
	// that the platform or another owner makes, such as the ServiceAccount "default", give [UpdateOnly] too.
	Contribute
	// Adopt makes the object the owner's, to be deleted with it. It never takes one from another owner.
	Adopt
)

// WhenForeign sets the [ForeignPolicy]. An unclaimed object whose controller is the owner is always adopted.
func WhenForeign(policy ForeignPolicy) Option {
	return func(s *settings) {
		s.set(whenForeign)
		s.foreign = policy
		if policy < Refuse || policy > Adopt {
			s.refuse("%s was given %d: use Refuse, Skip, Contribute or Adopt", whenForeign, policy)
		}
	}
}

// Manages lists the kinds that [Set.Sync], [Ensurer.Finalize] and the [Collector] look through, which they need. It is
// for [New] and [Ensurer.With] only, and adds up. Keep a kind listed for as long as a cluster may hold objects of it.
func Manages(kinds ...client.Object) Option {
	return func(s *settings) {
		s.set(manages)
		s.manages = slices.Concat(s.manages, s.kinds(manages.String(), kinds))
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

// WithoutFinalizer keeps Sync from putting a finalizer on the owner. Clean-up is left to [Ensurer.Finalize] or the
// [Collector]. Given to [New], it also makes Sync remove a finalizer that is there.
func WithoutFinalizer() Option { return func(s *settings) { s.set(withoutFinalizer) } }

// Allow bounds what is ensured. Policies add up, and all must agree. They are asked about each object as it would be stored,
// also if nothing is to change, and never about a removal. A call that one denies fails with [access.ErrDenied].
//
// In a [Set] a denial also revokes: a denied role is released with its bindings, as is a denied binding, and a denied
// ServiceAccount is no longer bound. Other denied members stay, so no data is lost. Members that are kept or have failed are
// judged as stored. A policy that could not tell fails its member, and revokes nothing.
//
// Nothing is revoked before the next Sync, so watch what the policies read. docs/permissions.md says what they do not cover.
func Allow(policies ...access.Policy) Option {
	return func(s *settings) {
		s.set(allow)
		if len(policies) == 0 || slices.ContainsFunc(policies, func(policy access.Policy) bool { return policy == nil }) {
			s.refuse("%s was given no policy, or a nil one, so it would bound nothing: pass one", allow)
			return
		}
		s.policies = slices.Concat(s.policies, policies)
	}
}

// Trust sets which claims to trust; the default is all. A claim that policy rejects leads to no write: it is not
// released, keeps nothing alive, and is not made in the first place.
func Trust(policy ownership.Policy) Option {
	return func(s *settings) {
		s.set(reaching)
		s.trust = policy
		if policy == nil {
			s.refuse("ensure.Trust was given a nil policy: pass one")
		}
	}
}
