package ensure

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/retry"
)

// Option changes what a call does. Given to a call that it cannot apply to, it is [ErrInvalid]. Given to [New],
// [Ensurer.With] or [Ensurer.For] it is a default, and such calls ignore it.
type Option func(*settings)

// PruneStale says that desired is all that this manager, and owner if there is one, wants on the object. Labels,
// annotations, subjects, secrets and data that it added earlier and no longer wants go; others' stay. To know which are
// which it keeps a record in an annotation.
func PruneStale() Option { return func(s *settings) { s.set(pruneStale) } }

// Exact makes a binding's subjects, a ServiceAccount's secrets and pull secrets, or the data of a ConfigMap or Secret, exactly
// as desired, whoever added the rest. It never affects metadata.
func Exact() Option { return func(s *settings) { s.set(exact) } }

// AdditiveRules adds the desired rules that a role does not cover, and removes none, even with [PruneStale].
func AdditiveRules() Option { return func(s *settings) { s.set(additiveRules) } }

// WithoutLabels removes these labels, whoever set them, and even if desired has them.
func WithoutLabels(keys ...string) Option {
	return func(s *settings) { s.withoutLabels = s.without(withoutLabels, s.withoutLabels, keys) }
}

// WithoutAnnotations removes these annotations, whoever set them, and even if desired has them.
func WithoutAnnotations(keys ...string) Option {
	return func(s *settings) { s.withoutAnnotations = s.without(withoutAnnotations, s.withoutAnnotations, keys) }
}

func (s *settings) without(option flag, earlier, keys []string) []string {
	s.set(option)
	if i := slices.IndexFunc(keys, fields.Reserved); i >= 0 {
		s.refuse("%s cannot remove %q, which is rbackit's own: release the claim with EnsureAbsent", option, keys[i])
	}
	return slices.Concat(earlier, keys)
}

// InitialData is for generated values in a Secret or ConfigMap, such as passwords: put a new one into desired in every
// reconcile, and use the one in [Result.Object]. These keys are written only where the API server shows that the object
// lacks them, so the first value wins, also among replicas. They are never changed, and stay for as long as the option
// names them, whether or not desired has them. Keys add up.
//
// The object is not recreated, since a crash half way would lose them. An owner's is retained as with [Retain], unless it
// is [Disposable], [Shared] or a contribution. As a default, the option retains only objects that have one of the keys.
//
// The keys also stay under [Exact]. At rest, [Result.Object] is the cache's copy, so make the kind [Uncached] if your cache's
// transform drops data.
func InitialData(keys ...string) Option {
	return func(s *settings) {
		s.set(initialData)
		if len(keys) == 0 {
			s.refuse("%s was given no keys, so it would protect nothing: name the generated ones", initialData)
		}
		for _, key := range keys {
			if len(validation.IsConfigMapKey(key)) > 0 {
				s.refuse("%s was given %q, which cannot be a key of data: correct it", initialData, key)
			}
		}
		s.initialData = slices.Concat(s.initialData, keys)
	}
}

// Recreate deletes and creates an object that differs in an immutable field, once a server dry run has shown that the
// create will pass. Others' labels, annotations and data carry over. Others' subjects do not, since nobody gave them the
// new role; Changes lists them. An object with finalizers, another's claim, [InitialData] or [Retain] is refused.
//
// Cancelling the context does not stop it half way. If the create fails it tries to put the old object back, and the
// error says how that went.
//
// For a kind that is applied it is ignored as a default, and nothing of others' carries over. It acts where the call would
// fail with [ErrImmutable], if the server names the field. It is [ErrInvalid] for a Namespace, a CRD, a PersistentVolume or a PersistentVolumeClaim.
//
// A StatefulSet with whenDeleted: Delete is ErrImmutable. A Service with a fixed nodePort or clusterIP, and an object under a full
// quota, fail the dry run, since the old one has taken that: delete it by hand. An object that takes time to go, such as a Pod, is
// deleted, and the call fails with [ErrTerminating]. A Job whose replacement fails cannot be put back, since its labels name its
// UID. In these last two cases a later call creates the new one.
//
// It cannot replace the binding that the operator's own permissions come from: give the new one another name. If the operator
// lacks the permission on an owner's finalizers, it clears blockOwnerDeletion in the references that it carries over.
func Recreate() Option { return func(s *settings) { s.set(recreate) } }

// UpdateOnly skips an object that does not exist.
func UpdateOnly() Option { return func(s *settings) { s.set(updateOnly) } }

// MetadataOnly sets the labels and annotations of an existing object of any kind, and skips one that does not exist. It
// never deletes, and prunes nothing else. With an owner it keeps the mode and scope of that owner's claim; where there
// is none it acts as [Contribute] does.
//
// If it wants a label that the holder of an applied object had applied first, that label goes when the holder drops it, until the
// next such call.
func MetadataOnly() Option { return func(s *settings) { s.set(metadataOnly) } }

// DryRun stores nothing: Changes is the diff, and the server checks the write.
func DryRun() Option { return func(s *settings) { s.set(dryRun) } }

// MergeWith has Ensure merge objects of type T, a kind that it would otherwise apply. A missing object is created as
// desired. For an existing one, labels and annotations are merged as usual, and then merge brings the rest of live to
// what desired wants. Both are copies, without rbackit's own labels and annotations; those, and the ownerReferences
// that go with claims, are kept whatever it does. It should leave the server's defaults in place, or every call sends a patch.
// An apply needs no such care, but leaves what others add.
func MergeWith[T client.Object](merge func(live, desired T) error) Option {
	return func(s *settings) {
		s.set(mergeWith)
		if merge == nil {
			s.refuse("%s was given a nil function: pass one", mergeWith)
		}
		s.mergers = append(slices.Clip(s.mergers), merger{
			accepts: func(desired client.Object) bool {
				_, ok := desired.(T)
				return ok
			},
			merge: func(live, desired client.Object) error { return merge(live.(T), desired.(T)) },
		})
	}
}

// ServerSideApply names the field managers that wrote an object before rbackit applied it, such as "manager" for an operator
// that called CreateOrUpdate. Their fields become this manager's before its first apply, so that they can be removed. The
// names add up, and the Ensurer's own and those given to [Succeeds] are always among them.
//
// It is not needed otherwise: [Ensurer.Ensure] applies every kind that has neither built-in rules nor a [MergeWith] function.
//
// Finalizers, ownerReferences, the status, rbackit's keys, entries that a record lists and an unset replicas are never moved; a
// label in your own record is pruned as before. Fields that were written under two API versions move for one of them only. The
// move is a write of its own, so if the apply is then refused, managedFields has changed and nothing else.
func ServerSideApply(formerManagers ...string) Option {
	return func(s *settings) {
		s.set(serverSideApply)
		if slices.Contains(formerManagers, "") {
			s.refuse("%s was given an empty name: pass those that kubectl get --show-managed-fields shows", serverSideApply)
		}
		s.formerFieldManagers = slices.Concat(s.formerFieldManagers, formerManagers)
	}
}

// RestartOnChange rolls the pods of a Deployment, StatefulSet or DaemonSet in a Set when data that they read changes in the Set's
// ConfigMaps and Secrets. It puts a digest of that data on the pod template, so turning it on or off rolls them once.
//
// The digest covers the keys of desired, with desired's values, or the stored ones under [InitialData]. For an object that is kept,
// has failed or has left the Set, it covers the keys that were last wanted, as they are stored. Where the pods name keys, as in a
// secretKeyRef or a volume's items, only those count. Metadata, others' keys and pull secrets do not.
//
// Each such Secret gets a random annotation that keys its part, so that whoever reads pods cannot test a guess at its values.
// That survives [Recreate] and a restore; but if the Secret is deleted and made again, the pods roll.
func RestartOnChange() Option { return func(s *settings) { s.set(restartOnChange) } }

// Reader sets what reads from the API server when the cache will not do, such as the manager's GetAPIReader(). The
// default is an Unstructured read on the client, which skips the cache unless the client sets Cache.Unstructured. With such
// a client and without this option, calls fail with [ErrInvalid].
//
// [Ensurer.Finalize] and the Collector list page by page. With this option they list metadata only, except that Finalize lists
// whole objects for a [Trust] policy. To find out whether a client sets Cache.Unstructured, an Ensurer gives it one Get without a
// name, which reaches no server.
func Reader(live client.Reader) Option {
	return func(s *settings) {
		s.set(reaching)
		s.options.Reads.Live = live
		if live == nil {
			s.refuse("ensure.Reader was given nil: pass the manager's GetAPIReader()")
		}
	}
}

// Uncached always reads these kinds from the API server, so that no informer is started for them, and the operator
// needs no permission to watch them.
func Uncached(kinds ...client.Object) Option {
	return func(s *settings) {
		for _, kind := range s.kinds("ensure.Uncached", kinds) {
			if gvk, err := object.Kind(kind, s.options.Scheme); err != nil {
				s.refuse("ensure.Uncached: %v", err)
			} else {
				s.options.Reads.Uncached = append(slices.Clip(s.options.Reads.Uncached), gvk.GroupKind())
			}
		}
	}
}

// Retry sets when a write is tried again. Calls share a write only if their policies agree.
func Retry(policy retry.Policy) Option {
	return func(s *settings) { s.options.Retry = &policy }
}

// Concurrency lets [Set.Sync], [Ensurer.Finalize] and the [Collector] make up to n calls of one stage at once. It is for
// [New], [Ensurer.With] and [Ensurer.For]. The default is 1: with more, the client and the functions given to [MergeWith],
// [Trust], [Allow] and [Retry] must be safe for concurrent use, and members of one stage are written in no particular order.
//
// Results keep their order, and observers still run on the caller's goroutine. The client's rate limit applies as ever.
//
// A Sync at rest checks n members at once, and starts no goroutine if n is 1. The owner's finalizer is added while no call runs.
// The operator's own bindings, and several owners' claims on one object, are released one by one, and the Collector looks for
// orphans one request after another. A cancelled context gives every member a Result. A panic reaches the caller once the other
// calls of its phase have been cancelled and have ended, and that phase is not reported.
func Concurrency(n int) Option {
	return func(s *settings) {
		s.set(concurrency)
		s.options.Concurrency = n
		if n < 1 {
			s.refuse("%s was given %d: pass 1 or more", concurrency, n)
		}
	}
}

// Observe calls observer with every Result, on the caller's goroutine, before the call returns. In a Sync or a clean-up that is
// once a phase has ended. Observers add up.
func Observe(observer func(context.Context, Result)) Option {
	return func(s *settings) {
		if observer == nil {
			s.refuse("ensure.Observe was given a nil function: pass one")
			return
		}
		s.reportTo(reporter{observers: append(slices.Clip(s.reporter.observers), observer), recorder: s.reporter.recorder})
	}
}

// Events records an event for each write and each failure, on the owner if there is one, and otherwise on the object.
// The reason is Created, Patched, Recreated, Deleted or Failed. A dry run records none.
//
// A repeated failure is counted in one event.
func Events(recorder events.EventRecorder) Option {
	return func(s *settings) {
		s.reportTo(reporter{observers: s.reporter.observers, recorder: recorder})
		if recorder == nil {
			s.refuse("ensure.Events was given nil: pass the manager's GetEventRecorder(name)")
		}
	}
}
