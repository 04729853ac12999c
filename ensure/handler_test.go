package ensure_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// enqueued returns the names of the owners that h enqueues when obj is deleted.
func enqueued(h handler.EventHandler, obj client.Object) (owners []string) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	h.Delete(context.Background(), event.DeleteEvent{Object: obj}, queue)
	for queue.Len() > 0 {
		request, _ := queue.Get()
		owners = append(owners, request.Name)
	}
	return owners
}

func TestASkippedCopyIsMadeOnceTheStrangersObjectHasGone(t *testing.T) {
	w := newWorld(t)
	far := w.namespace()
	theirs, skipped := create(w, secret(far, "copy", strs{"by": "them"})), make(chan struct{}, 100)
	w.runManager(func(mgr ctrl.Manager) error {
		rbac := newUnbounded(mgr.GetClient(), manager, ensure.Manages(&corev1.Secret{}), ensure.WhenForeign(ensure.Skip), ensure.WithoutFinalizer())
		here := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetNamespace() == w.ns && obj.GetName() == "owner" })
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}, builder.WithPredicates(here)).
			Watches(&corev1.Secret{}, rbac.With(w.ownersHere()).Handler(&corev1.ConfigMap{})).
			Complete(reconcile.AsReconciler(mgr.GetClient(), ownerReconciler(func(ctx context.Context, owner *corev1.ConfigMap) error {
				results, err := rbac.For(owner).Add(secret(far, "copy", strs{"by": "us"})).Sync(ctx)
				if err == nil && results[0].Operation == ensure.Skipped {
					skipped <- struct{}{}
				}
				return err
			})))
	})
	w.owner(w.ns, "owner")
	<-skipped
	w.delete(theirs)
	w.eventually("the copy is made", func() bool { return w.exists(theirs) })
	assert.Equal(t, strs{"by": "us"}, dataOf(stored(w, theirs)))
}

func TestTheHandlerEnqueuesAnOwnerForAsLongAsAnObjectBlocksIt(t *testing.T) {
	t.Parallel()
	// Each case returns a member, what blocks it, and how to end that.
	for name, block := range map[string]func(w *world) (add func(*ensure.Set), blocker client.Object, lift func()){
		"a stranger's object": func(w *world) (func(*ensure.Set), client.Object, func()) {
			r := create(w, role(w.ns, "x"))
			return func(s *ensure.Set) { s.Add(r) }, r, func() { w.delete(r) }
		},
		"a stranger's object that is kept": func(w *world) (func(*ensure.Set), client.Object, func()) {
			r := create(w, role(w.ns, "x"))
			return func(s *ensure.Set) { s.Keep(r).Add(bindingOf(r, user("a"))) }, r, func() { w.delete(r) }
		},
		"one that is being deleted": func(w *world) (func(*ensure.Set), client.Object, func()) {
			r := create(w, held(role(w.ns, "x")))
			w.delete(r)
			return func(s *ensure.Set) { s.Add(r, ensure.WhenForeign(ensure.Adopt)) }, r, func() { edit(w, r, func(r *rbacv1.Role) { r.Finalizers = nil }) }
		},
		"one with another role": func(w *world) (func(*ensure.Set), client.Object, func()) {
			b := create(w, binding(w.ns, "x", "edit"))
			return func(s *ensure.Set) { s.Add(binding(w.ns, "x", "view", user("a")), ensure.WhenForeign(ensure.Adopt)) }, b, func() { w.delete(b) }
		},
		"one that is missing": func(w *world) (func(*ensure.Set), client.Object, func()) {
			a := account(w.ns, "x")
			return func(s *ensure.Set) { s.Add(a, ensure.UpdateOnly(), ensure.WhenForeign(ensure.Contribute)) }, a, func() { create(w, a) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			rbac, owner := newEnsurer(w.uncached()), w.owner(w.ns, "owner")
			h, ofOtherKind := rbac.Handler(&corev1.ConfigMap{}), rbac.Handler(&corev1.Secret{})
			add, blocker, lift := block(w)
			sync := func(opts ...ensure.Option) error {
				set := rbac.For(owner, opts...)
				add(set)
				return errorOf(set.Sync(w.ctx))
			}
			_ = sync(ensure.DryRun())
			assert.Empty(t, enqueued(h, blocker))
			_ = sync()
			assert.Equal(t, []string{"owner"}, enqueued(h, blocker))
			assert.Empty(t, enqueued(ofOtherKind, blocker))
			assert.Empty(t, enqueued(h, secret(w.ns, "x", nil)))
			lift()
			require.NoError(t, sync())
			assert.Empty(t, enqueued(h, blocker))
		})
	}
}

func TestTheHandlerEnqueuesAnOwnerWhoseMemberWaitsForANamespace(t *testing.T) {
	w := newWorld(t)
	h, ns := w.rbac.Handler(&corev1.ConfigMap{}), &corev1.Namespace{ObjectMeta: named("", w.ns+"-later")}
	w.expectError(ensure.ErrMissing)(w.rbac.Ensure(w.ctx, role(ns.Name, "x"), ownedBy(w.owner(w.ns, "owner"))))
	assert.Equal(t, []string{"owner"}, enqueued(h, ns))
}

func TestABlockerThatGoesBeforeItIsRememberedIsNotWaitedFor(t *testing.T) {
	w := newWorld(t)
	theirs, gone := create(w, role(w.ns, "x")), false
	rbac := w.intercepted(interceptor.Funcs{Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
		err := c.Get(ctx, key, obj, opts...)
		if !gone {
			gone = true
			w.delete(theirs) // its event would find nobody waiting
		}
		return err
	}}, ensure.WhenForeign(ensure.Skip))
	rbac.Handler(&corev1.ConfigMap{})
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, role(w.ns, "x"), ownedBy(w.owner(w.ns, "owner"))))
}

func TestTheHandlerAppliesTrustToClaimsButNotToWhatBlocks(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	rbac := newEnsurer(w.uncached(), ensure.Trust(func(_ ownership.Ref, obj client.Object) bool { return obj.GetLabels()["app"] == "ours" }))
	h, theirs := rbac.Handler(&corev1.ConfigMap{}), create(w, role(w.ns, "theirs"))
	ours := func(name string) client.Object { return labelled(role(w.ns, name), strs{"app": "ours"}) }
	results, _ := rbac.For(owner).Add(ours("made")).Add(ours("theirs")).Sync(w.ctx)
	forged := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, role(w.ns, "forged"), ownedBy(owner))).Object()

	assert.Equal(t, []string{"owner"}, enqueued(h, results[0].Object()))
	assert.Equal(t, []string{"owner"}, enqueued(h, theirs))
	assert.Empty(t, enqueued(h, forged))
	for _, unmade := range []*ensure.Ensurer{nil, {}, newUnbounded(nil, manager)} {
		assert.Empty(t, enqueued(unmade.Handler(&corev1.ConfigMap{}), forged))
	}
}

func TestTheHandlerKeepsTheCachesObjectFromATrustPolicy(t *testing.T) {
	w := newWorld(t)
	cached := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, role(w.ns, "x"), ownedBy(w.owner(w.ns, "owner")))).Object()
	careless := ensure.Trust(func(_ ownership.Ref, obj client.Object) bool {
		clear(obj.GetLabels())
		return true
	})
	assert.Equal(t, []string{"owner"}, enqueued(w.rbac.With(careless).Handler(&corev1.ConfigMap{}), cached))
	assert.NotEmpty(t, cached.GetLabels())
}
