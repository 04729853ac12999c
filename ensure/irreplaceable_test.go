package ensure_test

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

// byDefault returns an Ensurer without a cache, and with no option but opts, that manages the seven kinds.
func (w *world) byDefault(opts ...ensure.Option) *ensure.Ensurer {
	return ensure.New(w.withoutCache(), manager, append([]ensure.Option{managesRBAC(), managesData()}, opts...)...)
}

// clusterOwner creates a cluster-scoped object to own others.
func (w *world) clusterOwner() client.Object { return create(w, clusterRole(uniqueName("owner"))) }

// isDeleted also counts an object that only waits for its finalizers.
func (w *world) isDeleted(obj client.Object) bool {
	return !w.exists(obj) || w.metadata(obj).DeletionTimestamp != nil
}

// newerFields are the fields of a claim that older releases did not write.
var newerFields = regexp.MustCompile(`("mode":"\w+",)(?:"group":"[^"]*",)?"kind":"\w+",|,"disposable":true`)

// age makes the claims on obj what an older release wrote.
func (w *world) age(obj client.Object) {
	w.editMetadata(obj, func(m *metav1.PartialObjectMetadata) {
		for _, key := range keysWith(m.Annotations, "owner.rbackit/") {
			m.Annotations[key] = newerFields.ReplaceAllString(m.Annotations[key], "$1")
		}
	})
}

func (w *world) editMetadata(obj client.Object, change func(*metav1.PartialObjectMetadata)) {
	w.Helper()
	live := w.metadata(obj)
	before := live.DeepCopy()
	change(live)
	require.NoError(w, w.admin().Patch(w.ctx, live, client.MergeFrom(before)))
}

// irreplaceable is an object that cannot be made again, and the options that it is written with.
type irreplaceable struct {
	obj  client.Object
	opts []ensure.Option
}

func (i irreplaceable) with(opts ...ensure.Option) []ensure.Option {
	return slices.Concat(i.opts, opts)
}

// forEachIrreplaceable runs test on the server for the given kinds, and in memory for the others.
func forEachIrreplaceable(t *testing.T, onServer []string, test func(w *world, owner client.Object, member irreplaceable)) {
	t.Parallel()
	storage := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	for kind, makeFor := range map[string]func(ns string) irreplaceable{
		"Namespace": func(ns string) irreplaceable {
			return irreplaceable{&corev1.Namespace{ObjectMeta: named("", ns+"-made")}, nil}
		},
		"CRD": func(ns string) irreplaceable { return irreplaceable{widgetCRD(ns + ".example.com"), nil} },
		"PersistentVolume": func(ns string) irreplaceable {
			source := corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
			spec := corev1.PersistentVolumeSpec{Capacity: storage, AccessModes: modes, PersistentVolumeSource: source}
			return irreplaceable{&corev1.PersistentVolume{ObjectMeta: named("", ns), Spec: spec}, nil}
		},
		"PersistentVolumeClaim": func(ns string) irreplaceable {
			spec := corev1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: storage}}
			return irreplaceable{&corev1.PersistentVolumeClaim{ObjectMeta: named(ns, "data"), Spec: spec}, nil}
		},
		"Secret with InitialData": func(ns string) irreplaceable {
			return irreplaceable{secret(ns, "db", strs{"password": "first"}), []ensure.Option{ensure.InitialData("password")}}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWorldOn(t, slices.Contains(onServer, kind))
			member := makeFor(w.ns)
			w.rbac = ensure.New(w.withoutCache(), manager, ensure.Manages(member.obj), ensure.InNamespaces(w.ns), ensure.Reader(w.admin()))
			test(w, w.clusterOwner(), member)
		})
	}
}

// releases are the ways in which an owner lets go of obj.
func releases() map[string]func(w *world, owner, obj client.Object) {
	return map[string]func(w *world, owner, obj client.Object){
		"pruning":  func(w *world, owner, _ client.Object) { w.sync(w.rbac.For(owner)) },
		"Finalize": func(w *world, owner, _ client.Object) { w.finalize(w.rbac, owner) },
		"EnsureAbsent": func(w *world, owner, obj client.Object) {
			require.NoError(w, errorOf(w.rbac.EnsureAbsent(w.ctx, obj, ensure.OwnedBy(owner))))
		},
	}
}

func TestWhatCannotBeMadeAgainOutlivesEveryReleaseAndComesBackToItsOwner(t *testing.T) {
	everyKind := []string{"Namespace", "CRD", "PersistentVolume", "PersistentVolumeClaim", "Secret with InitialData"}
	forEachIrreplaceable(t, everyKind, func(w *world, owner client.Object, member irreplaceable) {
		w.sync(w.rbac.For(owner).Add(member.obj, member.opts...))
		uids := w.uids(member.obj)
		for name, release := range releases() {
			assert.Empty(w, w.referencedBy(member.obj), "the garbage collector would delete it")
			release(w, owner, member.obj)
			require.False(w, w.isDeleted(member.obj), name)
			assert.Empty(w, w.claims(member.obj), name)
			w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner).Add(member.obj, member.opts...)))
		}
		assert.Equal(w, uids, w.uids(member.obj))
	})
}

func TestWhatIsDisposableIsDeleted(t *testing.T) {
	forEachIrreplaceable(t, []string{"PersistentVolumeClaim"}, func(w *world, owner client.Object, member irreplaceable) {
		w.sync(w.rbac.For(owner).Add(member.obj, member.with(ensure.Disposable())...))
		assert.Equal(w, []string{owner.GetName()}, w.referencedBy(member.obj))
		w.sync(w.rbac.For(owner, ensure.Retain()).Keep(member.obj))
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, member.obj, member.with(ensure.OwnedBy(owner))...))
		w.expect(ensure.Deleted)(w.syncOfOne(w.rbac.For(owner, ensure.Retain())))
		assert.True(w, w.isDeleted(member.obj))
	})
}

func TestAnOlderOrMissingClaimOnAKindThatHoldsOthersCountsAsRetained(t *testing.T) {
	forEachIrreplaceable(t, []string{"PersistentVolumeClaim"}, func(w *world, owner client.Object, member irreplaceable) {
		if _, isSecret := member.obj.(*corev1.Secret); isSecret {
			return // nothing that an older release stored tells of InitialData
		}
		asBefore := func() {
			w.sync(w.rbac.For(owner).Add(member.obj, member.with(ensure.Disposable())...))
			w.age(member.obj)
		}
		for name, release := range releases() {
			asBefore()
			release(w, owner, member.obj)
			require.False(w, w.isDeleted(member.obj), name)
			assert.Empty(w, w.referencedBy(member.obj), name)
		}
		asBefore()
		w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner).Keep(member.obj)))
		assert.Empty(w, w.referencedBy(member.obj), "a kept member")

		asBefore()
		w.editMetadata(member.obj, func(m *metav1.PartialObjectMetadata) { m.Labels, m.Annotations = nil, nil })
		w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner, ensure.AdoptControlled(member.obj))))
		assert.False(w, w.isDeleted(member.obj), "an adopted object")
	})
}

func TestANamespaceThatLeavesItsSetKeepsAllThatIsInIt(t *testing.T) {
	w := newWorld(t)
	ns, owner := &corev1.Namespace{ObjectMeta: named("", w.ns+"-made")}, w.clusterOwner()
	rbac, key := w.byDefault(ensure.Manages(ns)), secret(ns.Name, "key", strs{"key": "only copy"})
	w.sync(rbac.For(owner).Add(ns).Add(key, ensure.Retain()))
	theirs := create(w, secret(ns.Name, "theirs", nil))

	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Patched}, operations(w.sync(rbac.For(owner))))
	assert.False(t, w.isDeleted(ns) || w.isDeleted(key) || w.isDeleted(theirs))
}

func TestAGeneratedValueOutlivesASyncThatLacksItAndTheCollector(t *testing.T) {
	w := newWorld(t)
	w.rbac = w.byDefault(ensure.Reader(server.admin))
	owner, generated := w.owner(w.ns, "owner"), ensure.InitialData("password")
	password := func(owner client.Object, offered string) string {
		set := w.rbac.For(owner, ensure.WithoutFinalizer()).Add(secret(w.ns, "db", strs{"password": offered}), generated)
		return dataOf(w.sync(set)[0].Object())["password"]
	}
	assert.Equal(t, "first", password(owner, "first"))
	w.sync(w.rbac.For(owner))
	assert.Equal(t, "first", password(owner, "second"))

	w.delete(owner)
	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sweepTwice(w.collector(w.rbac))))
	assert.Equal(t, "first", password(w.owner(w.ns, "owner"), "third"))
}

func TestInitialDataAsADefaultRetainsOnlyWhatHasOneOfItsKeys(t *testing.T) {
	w := newMemoryWorld(t)
	rbac, owner := w.byDefault(), w.owner(w.ns, "owner")
	w.sync(rbac.For(owner).Add(secret(w.ns, "stored", strs{"password": "1"})))
	w.sync(rbac.For(owner, ensure.InitialData("password")).
		Add(secret(w.ns, "desired", strs{"password": "1"})).Add(secret(w.ns, "other", strs{"token": "1"})).Add(secret(w.ns, "stored", nil)))
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted, ensure.Patched}, operations(w.sync(rbac.For(owner))))
}

func TestRetainIsStoredThoughTheMemberIsNotWritten(t *testing.T) {
	t.Parallel()
	retain := ensure.Retain()
	for name, gain := range map[string]func(w *world, owner client.Object, key *corev1.Secret) error{
		"invalid": func(w *world, owner client.Object, key *corev1.Secret) error {
			return errorOf(w.rbac.For(owner).Add(labelled(key, strs{"not a key": ""}), retain).Sync(w.ctx))
		},
		"immutable, with InitialData": func(w *world, owner client.Object, key *corev1.Secret) error {
			retyped := with(key, func(s *corev1.Secret) { s.Type = "example.com/other" })
			return errorOf(w.rbac.For(owner).Add(retyped, ensure.InitialData("key")).Sync(w.ctx))
		},
		"refused by admission": func(w *world, owner client.Object, key *corev1.Secret) error {
			w.denyWrites(func(r webhook.Request) bool { return r.Object != nil && r.Object.GetLabels()["bad"] != "" })
			return errorOf(w.rbac.For(owner).Add(labelled(key, strs{"bad": "1"}), retain).Sync(w.ctx))
		},
		"denied": func(w *world, owner client.Object, key *corev1.Secret) error {
			return errorOf(w.rbac.For(owner, denying(in(w.ns))).Add(key, retain).Sync(w.ctx))
		},
		"added twice": func(w *world, owner client.Object, key *corev1.Secret) error {
			return errorOf(w.rbac.For(owner).Add(key).Add(key, retain).Sync(w.ctx))
		},
		"a single call": func(w *world, owner client.Object, key *corev1.Secret) error {
			return errorOf(w.rbac.Ensure(w.ctx, labelled(key, strs{"not a key": ""}), ensure.OwnedBy(owner), retain))
		},
		"kept": func(w *world, owner client.Object, key *corev1.Secret) error {
			w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner, retain).Keep(key)))
			assert.Empty(w, w.sync(w.rbac.For(owner, retain).Keep(key)))
			return errors.New("it is not written")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "refused by admission")
			w.rbac = w.byDefault()
			owner, key := w.owner(w.ns, "owner"), secret(w.ns, "key", strs{"key": "only copy"})
			w.sync(w.rbac.For(owner).Add(key))

			require.Error(t, gain(w, owner, key))
			assert.Empty(t, w.referencedBy(key))
			w.sync(w.rbac.For(owner))
			assert.Equal(t, key.StringData, dataOf(stored(w, key)))
		})
	}
}

func TestARetainedObjectGoesOnlyToItsFormerOwnerItsSuccessorOrOneThatAdopts(t *testing.T) {
	w := newWorld(t)
	rbac, far := w.byDefault(anywhere()), w.namespace()
	a, b, near := w.owner(w.ns, "a"), w.owner(w.ns, "b"), w.owner(far, "near")
	take := func(owner client.Object, opts ...ensure.Option) (ensure.Result, error) {
		result, err := w.syncOfOne(rbac.For(owner, opts...).Add(secret(far, "db", strs{"password": owner.GetName()}), ensure.InitialData("password")))
		w.sync(rbac.For(owner))
		return result, err
	}
	w.expect(ensure.Created)(take(a))

	assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(take(b)), "retained for ConfigMap "+w.ns+"/a")
	w.expectError(ensure.ErrNotOwned)(take(near))
	w.expect(ensure.Patched)(take(b, ensure.Succeeds(ownership.Claim{Owner: w.ref(a)})))
	w.expectError(ensure.ErrNotOwned)(take(a))
	w.expect(ensure.Patched)(take(a, ensure.WhenForeign(ensure.Adopt)))

	edit(w, secret(far, "db", nil), func(s *corev1.Secret) { s.Annotations[retainedMark] = "true" })
	assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(take(a)), "ensure.Adopt")
	assert.Equal(t, "a", dataOf(w.expect(ensure.Patched)(take(near)).Object())["password"])
}

func TestNoRoleIsRetainedByDefaultOrOnceItIsDenied(t *testing.T) {
	w := newWorld(t)
	rbac, owner := w.byDefault(ensure.Retain()), w.clusterOwner()
	aggregating := labelled(clusterRole(w.ns, rule("get", "pods")), strs{"example.com/aggregate-to-x": "true"})

	w.sync(rbac.For(owner).Add(aggregating))
	w.expect(ensure.Deleted)(w.syncOfOne(rbac.For(owner)))

	for name, beforeDenial := range map[string]func(){"held": func() {}, "released": func() { w.sync(rbac.For(owner)) }} {
		w.sync(rbac.For(owner).Add(aggregating, ensure.Retain()))
		beforeDenial()
		require.True(t, w.exists(aggregating), name)
		assert.ErrorIs(t, errorOf(rbac.For(owner, atMostPods()).Add(aggregating, ensure.Retain()).Sync(w.ctx)), access.ErrDenied, name)
		assert.False(t, w.exists(aggregating), name)
	}
}

func TestOfRetainAndDisposableTheOneOnTheCallWins(t *testing.T) {
	w := newMemoryWorld(t)
	rbac, owner := w.byDefault(), w.owner(w.ns, "owner")
	stays, goes := secret(w.ns, "stays", nil), secret(w.ns, "goes", nil)
	w.sync(rbac.For(owner, ensure.Disposable()).Scope("a").Add(stays, ensure.Retain()))
	w.sync(rbac.For(owner, ensure.Retain()).Scope("b").Add(goes, ensure.Disposable()))
	w.expectError(ensure.ErrInvalid)(rbac.Ensure(w.ctx, secret(w.ns, "both", nil), ensure.OwnedBy(owner), ensure.Retain(), ensure.Disposable()))

	w.finalize(rbac, owner)
	assert.True(t, w.exists(stays))
	assert.False(t, w.exists(goes))
}

func TestARetainedMemberNeedsNoFinalizer(t *testing.T) {
	t.Parallel()
	for cause, connect := range map[string]func(w *world) client.Client{
		"no permission": func(w *world) client.Client {
			return w.connect(w.operator(rule("get,list,create,patch", "secrets")), w.cache)
		},
		"admission": func(w *world) client.Client {
			webhook.Install(w, server.admin, w.ns, func(webhook.Request) error { return apierrors.NewBadRequest("no finalizers") })
			return w.client
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t)
			owner := w.owner(w.ns, "owner")
			rbac := ensure.New(connect(w), manager, ensure.Manages(&corev1.Secret{}), anywhere())
			set := rbac.For(owner).Add(secret(w.namespace(), "db", strs{"password": "x"}), ensure.InitialData("password"))

			w.expect(ensure.Created)(w.syncOfOne(set))
			assert.Empty(t, stored(w, owner).Finalizers)
			w.settle()
			w.expect(ensure.Unchanged)(w.syncOfOne(set))
			assert.Empty(t, w.verbs())
		})
	}
}
