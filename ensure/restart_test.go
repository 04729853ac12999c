package ensure_test

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

const digestKey = "rbackit/digest-key"

// restartWorld has a Deployment that mounts the ConfigMap conf, has the Secret db in its environment, and pulls with the Secret pull.
type restartWorld struct {
	*usesWorld
	app      *appsv1.Deployment
	conf     *corev1.ConfigMap
	db, pull *corev1.Secret
}

func newRestartWorld(t *testing.T) *restartWorld {
	w := &restartWorld{usesWorld: newUsesWorld(t)}
	w.conf, w.db, w.pull = configMap(w.ns, "conf", strs{"level": "1"}), secret(w.ns, "db", strs{"user": "a"}), secret(w.ns, "pull", strs{"token": "1"})
	w.app = withPod(w.mounting("app", "conf"), func(pod *corev1.PodSpec, main *corev1.Container) {
		main.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}}}}
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
	})
	w.use(newUnbounded(w.client, manager))
	return w
}

func (w *restartWorld) use(rbac *ensure.Ensurer) {
	w.rbac = rbac.With(managesData(), ensure.Manages(w.app), ensure.WithoutFinalizer())
}

// with returns the Set of the Deployment and the members.
func (w *restartWorld) with(members ...client.Object) *ensure.Set {
	return w.set(members...).Add(w.app, ensure.RestartOnChange())
}

func (w *restartWorld) template() corev1.PodTemplateSpec { return stored(w.world, w.app).Spec.Template }

// rolls syncs the Set, and reports whether the pod template has changed. Another Sync must not change it again.
func (w *restartWorld) rolls(set *ensure.Set) bool {
	w.Helper()
	before := w.template()
	w.settle()
	w.sync(set)
	after := w.template()
	w.sync(set)
	require.Equal(w, after, w.template(), "the pods roll twice")
	return !equality.Semantic.DeepEqual(before, after)
}

func TestPodsRollOnceForAChangeOfDataThatTheyReadAndForNothingElse(t *testing.T) {
	w := newRestartWorld(t)
	unused := configMap(w.ns, "unused", strs{"a": "1"})
	all := func() *ensure.Set { return w.with(w.conf, w.db, w.pull, unused) }
	w.given(w.conf, w.db, w.pull, unused, w.app)
	for _, step := range []struct {
		what   string
		change func()
		rolls  bool
	}{
		{"the option is turned on", func() {}, true},
		{"a value of the ConfigMap", func() { w.conf.Data["level"] = "2" }, true},
		{"a new key", func() { w.conf.BinaryData = map[string][]byte{"blob": {0}} }, true},
		{"a dropped key", func() { w.conf.BinaryData = nil }, true},
		{"a value of the Secret", func() { w.db.StringData["user"] = "b" }, true},
		{"a label", func() { w.conf.Labels, w.db.Annotations = strs{"a": "1"}, strs{"a": "1"} }, false},
		{"an unused ConfigMap", func() { unused.Data["a"] = "2" }, false},
		{"a pull secret", func() { w.pull.StringData["token"] = "2" }, false},
		{"another's key", func() { edit(w.world, w.db, func(s *corev1.Secret) { s.Data["theirs"] = []byte("1") }) }, false},
		{"an edit that is undone", func() { edit(w.world, w.conf, func(c *corev1.ConfigMap) { c.Data["level"] = "9" }) }, false},
		{"a restart", func() { w.use(newUnbounded(w.client, manager)) }, false},
		{"a restore", func() {
			for _, backup := range []client.Object{stored(w.world, w.conf), stored(w.world, w.db), stored(w.world, w.app)} {
				w.delete(backup)
				create(w.world, with(backup, func(o client.Object) { o.SetResourceVersion(""); o.SetManagedFields(nil) }))
			}
			w.awaitCache(w.cache, stored(w.world, w.app))
		}, false},
	} {
		step.change()
		assert.Equal(t, step.rolls, w.rolls(all()), step.what)
	}

	set := all()
	w.settle()
	w.awaitCache(w.cache, stored(w.world, w.app))
	w.sync(set)
	assert.Empty(t, w.log.Take(), "at rest")
	assert.Equal(t, w.app, set.Objects()[4])
	assert.NotContains(t, stored(w.world, w.pull).Annotations, digestKey)
}

func TestPodsThatNameTheirKeysDoNotRollForOthers(t *testing.T) {
	const pod = `containers: [{name: main, image: 'app:1', env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: user}}}]}],
		volumes: [{name: a, configMap: {name: conf, items: [{key: level, path: l}]}},
			{name: b, projected: {sources: [{secret: {name: db, items: [{key: host, path: h}]}}]}}]`
	forEachRow(t, map[string]string{"Deployment": deploymentYAML(pod)}, func(w *applyWorld, manifest string, typed bool) {
		workload, data := w.fromYAML(manifest, typed), strs{"user": "1", "host": "1", "level": "1", "other": "1"}
		rbac := w.rbac.With(managesData(), ensure.Manages(workload), ensure.WithoutFinalizer())
		rolls := func() bool {
			set := rbac.For(w.parent).Add(workload, ensure.RestartOnChange()).Add(secret(w.ns, "db", data)).Add(configMap(w.ns, "conf", data))
			return w.sync(set)[0].Changed()
		}
		require.True(w, rolls())
		for key := range data {
			data[key] = "2"
			assert.Equal(w, key != "other", rolls(), key)
		}
	}, "Deployment")
}

func TestPodsFollowAUsersOwnSecretWhichIsLeftAsItWas(t *testing.T) {
	w := newRestartWorld(t)
	theirs := create(w.world, secret(w.ns, "db", strs{"password": "1"}))
	following := func() *ensure.Set {
		return w.with().Add(secret(w.ns, "db", nil), ensure.WhenForeign(ensure.Contribute), ensure.UpdateOnly(), ensure.InitialData("password"))
	}
	replace := func(password string) {
		edit(w.world, theirs, func(s *corev1.Secret) { s.Labels, s.Annotations, s.StringData = nil, nil, strs{"password": password} })
	}
	w.settle()
	w.sync(following())
	replace("1")
	assert.False(t, w.rolls(following()), "it is written whole, with the same data")
	replace("2")
	assert.True(t, w.rolls(following()))

	w.sync(w.set())
	assert.Equal(t, strs{"password": "2"}, dataOf(stored(w.world, theirs)))
	assert.Empty(t, stored(w.world, theirs).Annotations)
}

func TestAnInputThatIsNotWrittenRollsNoPod(t *testing.T) {
	w := newRestartWorld(t)
	w.app.Spec.Template.Spec.Volumes[0].ConfigMap.Optional = ptr.To(true)
	w.sync(w.with(w.conf, w.db))
	edit(w.world, w.conf, func(c *corev1.ConfigMap) { c.Data["theirs"] = "1" })
	assert.False(t, w.rolls(w.with().Keep(configMap(w.ns, "conf", nil)).Keep(secret(w.ns, "db", nil))), "kept")
	assert.False(t, w.rolls(w.with()), "in use after it has left the Set")

	before := w.template()
	require.ErrorIs(t, errorOf(w.with(configMap(w.ns, "conf", strs{"bad key": ""}), w.db).Sync(w.ctx)), ensure.ErrInvalid)
	assert.Equal(t, before, w.template(), "failed")

	edit(w.world, w.conf, func(c *corev1.ConfigMap) { c.Data["level"] = "2" })
	assert.True(t, w.rolls(w.with(w.db).Keep(w.conf)), "a recorded key of a kept member changes")
}

func TestAWorkloadWaitsForAnInputThatCannotBeRead(t *testing.T) {
	w := newRestartWorld(t)
	w.sync(w.with(w.conf, w.db))
	before := w.template()
	w.use(w.intercepted(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			if key.Name == w.db.Name {
				return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, assert.AnError)
			}
			return c.Get(ctx, key, obj, opts...)
		},
	}, ensure.Uncached(w.db)))
	_, err := w.with(w.conf).Keep(w.db).Sync(w.ctx)
	assert.ErrorContains(t, err, "Deployment "+w.ns+"/app: it is not written until Secret "+w.ns+"/db can be read")
	assert.Equal(t, before, w.template())
}

func TestAGeneratedValueThatHasLostRollsNoPodWhateverTheCacheTrims(t *testing.T) {
	t.Parallel()
	for name, trim := range map[string]func(*corev1.Secret){
		"nothing":     func(*corev1.Secret) {},
		"others' key": func(s *corev1.Secret) { delete(s.Data, "theirs") },
		"all data":    func(s *corev1.Secret) { s.Data = nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newRestartWorld(t)
			generating := func(password string) *ensure.Set {
				return w.with(w.conf).Add(secret(w.ns, "db", strs{"password": password}), ensure.InitialData("password"))
			}
			w.sync(generating("first"))
			edit(w.world, w.db, func(s *corev1.Secret) { s.Data["theirs"] = []byte("1") })
			w.use(w.behindTrimmingCache(func(obj client.Object) {
				if s, ok := obj.(*corev1.Secret); ok {
					trim(s)
				}
			}))
			assert.False(t, w.rolls(w.with(w.conf).Keep(w.db)), "kept")
			assert.False(t, w.rolls(generating("second")))

			edit(w.world, w.db, func(s *corev1.Secret) { s.Data["password"] = []byte("rotated") })
			w.use(newUnbounded(w.client, manager))
			assert.True(t, w.rolls(generating("third")), "rotated by hand")
		})
	}
}

func TestEqualSecretsGiveDifferentDigestsSoThatNoGuessCanBeTested(t *testing.T) {
	w := newRestartWorld(t)
	w.sync(w.with(w.db))
	first, key := w.template(), stored(w.world, w.db).Annotations[digestKey]
	require.GreaterOrEqual(t, len(key), 26)
	assert.NotContains(t, stored(w.world, w.app).String(), key)

	w.delete(w.db)
	w.use(newUnbounded(w.client, manager))
	assert.True(t, w.rolls(w.with(w.db)))
	assert.NotEqual(t, first, w.template())

	copied := with(stored(w.world, w.db), func(s *corev1.Secret) { s.Name = "copy" })
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, copied))
	assert.NotContains(t, stored(w.world, copied).Annotations, digestKey)
}

func TestTheKeyOfASecretSurvivesRecreateAndGoesWithItsLastClaim(t *testing.T) {
	w := newRestartWorld(t)
	w.sync(w.with(w.db))
	uid := stored(w.world, w.db).UID
	w.db.Type = "example.com/other"
	assert.False(t, w.rolls(w.with().Add(w.db, ensure.Recreate())))
	require.NotEqual(t, uid, stored(w.world, w.db).UID)
	w.sync(w.set())

	theirs := create(w.world, secret(w.ns, "db", strs{"theirs": "1"}))
	w.sync(w.with().Add(secret(w.ns, "db", strs{"ours": "1"}), ensure.WhenForeign(ensure.Contribute)))
	require.Contains(t, stored(w.world, theirs).Annotations, digestKey)
	w.sync(w.set())
	assert.Empty(t, stored(w.world, theirs).Annotations)
}

func TestNoDigestIsMadeOfASecretWithoutItsKey(t *testing.T) {
	w := newRestartWorld(t)
	w.sync(w.with())
	without := w.template()
	w.sync(w.set(w.db).Keep(w.app))
	assert.False(t, w.rolls(w.with().Keep(w.db)), "it has only been kept since")

	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object != nil {
			maps.DeleteFunc(r.Object.GetAnnotations(), func(key, _ string) bool { return key == digestKey })
		}
		return nil
	})
	for range 2 {
		w.log.Take()
		_, err := w.with(w.db).Sync(w.ctx)
		assert.ErrorIs(t, err, ensure.ErrContested)
		assert.ErrorContains(t, err, digestKey)
		assert.Equal(t, without, w.template())
	}
	assert.Empty(t, w.sent(), "it is not tried again")
}

func TestADryRunShowsTheRollAndStoresNoKey(t *testing.T) {
	w := newRestartWorld(t)
	w.given(w.app)
	dry := func() []string {
		results := w.sync(w.rbac.For(w.parent, ensure.DryRun(), ensure.RestartOnChange()).Add(w.app).Add(w.db))
		assert.Empty(t, w.sent())
		return changes(results[0])
	}
	assert.Equal(t, []string{"~spec template"}, dry())
	w.sync(w.with(w.db))
	w.log.Take()
	assert.Empty(t, dry())
	w.db.StringData["user"] = "b"
	assert.Equal(t, []string{"~spec template"}, dry())
}

func TestPodsRollAlsoIfAMergeFunctionCopiesNoAnnotations(t *testing.T) {
	w := newRestartWorld(t)
	w.rbac = w.rbac.With(ensure.MergeWith(func(_, _ *appsv1.Deployment) error { return nil }))
	w.sync(w.with(w.conf))
	assert.False(t, w.rolls(w.with(w.conf)))
	w.conf.Data["level"] = "2"
	assert.True(t, w.rolls(w.with(w.conf)))
}

func TestRestartOnChangeIsRefusedWhereItWouldDoNothing(t *testing.T) {
	w := newRestartWorld(t)
	for _, err := range []error{
		errorOf(w.rbac.Ensure(w.ctx, w.app, ensure.RestartOnChange(), ensure.OwnedBy(w.parent))),
		errorOf(w.set().Add(w.conf, ensure.RestartOnChange()).Sync(w.ctx)),
		errorOf(w.set().Add(w.app, ensure.RestartOnChange(), ensure.MetadataOnly()).Sync(w.ctx)),
	} {
		assert.ErrorIs(t, err, ensure.ErrInvalid)
		assert.ErrorContains(t, err, "applies only to a whole Deployment, StatefulSet or DaemonSet in a Set")
	}
	assert.Empty(t, w.sent())
}
