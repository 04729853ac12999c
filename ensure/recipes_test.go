package ensure_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
)

// Each test here runs one recipe of docs/recipes.md, written as it is there.

func newRecipeWorld(t *testing.T) *applyWorld {
	t.Helper()
	w := newApplyWorld(t)
	w.restart(managesRBAC(), ensure.Manages(&corev1.ConfigMap{}, &corev1.Secret{}, &appsv1.Deployment{}, &batchv1.Job{}))
	return w
}

func (w *applyWorld) storedImage(deployment *appsv1.Deployment) string {
	return stored(w.world, deployment).Spec.Template.Spec.Containers[0].Image
}

func TestRecipeAnAccountIsUsedWhoeverMadeItAndGoesOnlyIfTheOperatorDid(t *testing.T) {
	for name, existed := range map[string]bool{"it exists": true, "it is missing": false} {
		t.Run(name, func(t *testing.T) {
			w := newRecipeWorld(t)
			runner, viewers, deployment := account(w.ns, "runner", "ours"), binding(w.ns, "viewers", "view", robot(w.ns, "runner")), w.deployment()
			deployment.Spec.Template.Spec.ServiceAccountName = runner.Name
			if existed {
				create(w.world, account(w.ns, "runner", "theirs"))
			}

			w.sync(w.rbac.For(w.parent).Add(runner, ensure.WhenForeign(ensure.Contribute)).Add(viewers).Add(deployment))
			assert.Contains(t, stored(w.world, runner).ImagePullSecrets, corev1.LocalObjectReference{Name: "ours"})
			assert.Len(t, stored(w.world, viewers).Subjects, 1)
			assert.True(t, w.exists(deployment))
			assert.Contains(t, w.parent.Finalizers, w.rbac.FinalizerName())

			w.finalize(w.rbac, w.parent)
			require.Equal(t, existed, w.exists(runner))
			if existed {
				assert.Equal(t, []corev1.LocalObjectReference{{Name: "theirs"}}, stored(w.world, runner).ImagePullSecrets)
			}
		})
	}
}

func TestRecipeAMemberIsComputedFromThePasswordThatWasStored(t *testing.T) {
	w := newRecipeWorld(t)
	password := secret(w.ns, "password", nil)
	connection := func(password []byte) *corev1.Secret {
		return secret(w.ns, "connection", strs{"url": "db://" + string(password)})
	}
	deployment := with(w.deployment(), func(d *appsv1.Deployment) {
		reference := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: password.Name}}
		d.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: reference}}
	})
	reconcileOwner := func() error {
		generated := secret(w.ns, password.Name, strs{"password": uniqueName("random")})
		set := w.rbac.For(w.parent).Add(generated, ensure.InitialData("password")).Add(deployment, ensure.RestartOnChange())
		first, firstErr := w.rbac.Ensure(w.ctx, generated, ensure.OwnedBy(w.parent), ensure.InitialData("password"))
		if first.Err == nil {
			set.Add(connection(first.Object().(*corev1.Secret).Data["password"]))
		} else {
			set.Keep(connection(nil))
		}
		_, err := set.Sync(w.ctx)
		return errors.Join(firstErr, err)
	}

	require.NoError(t, reconcileOwner())
	url := "db://" + string(stored(w.world, password).Data["password"])
	assert.Equal(t, url, string(stored(w.world, connection(nil)).Data["url"]))

	w.catchUp(deployment)
	w.settle()
	require.NoError(t, reconcileOwner())
	assert.Empty(t, w.log.Take(), "the single call and the Set agree")

	w.delete(password)
	create(w.world, secret(w.ns, password.Name, strs{"password": "foreign"}))
	w.settle()
	require.ErrorIs(t, reconcileOwner(), ensure.ErrNotOwned)
	assert.Equal(t, url, string(stored(w.world, connection(nil)).Data["url"]))
}

func TestRecipeADeploymentChangesOnlyOnceItsJobHasCompleted(t *testing.T) {
	w := newRecipeWorld(t)
	migration := func(version string) *batchv1.Job {
		return with(sample[*batchv1.Job](w), func(job *batchv1.Job) { job.Name = "migrate-" + version })
	}
	reconcileOwner := func(version string) {
		job, deployment := migration(version), withImage(w.deployment(), version)
		members := func() *ensure.Set { return w.rbac.For(w.parent).Add(job) }
		results, err := members().Keep(deployment).Sync(w.ctx)
		if len(results) > 0 && status.Ready(results[:1], nil).Status == metav1.ConditionTrue {
			results, err = members().Add(deployment).Sync(w.ctx)
		}
		require.NoError(t, err)
		assert.Equal(t, metav1.ConditionFalse, status.Ready(results, err).Status, "no pod runs")
	}
	complete := func(version string) {
		job, now := stored(w.world, migration(version)), metav1.Now()
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
		require.NoError(t, w.admin().Status().Update(w.ctx, job))
		w.catchUp(job)
	}

	reconcileOwner("v1")
	assert.False(t, w.exists(w.deployment()))
	complete("v1")
	reconcileOwner("v1")
	assert.Equal(t, "v1", w.storedImage(w.deployment()))

	reconcileOwner("v2")
	assert.Equal(t, "v1", w.storedImage(w.deployment()))
	assert.False(t, w.exists(migration("v1")))
	complete("v2")
	reconcileOwner("v2")
	assert.Equal(t, "v2", w.storedImage(w.deployment()))
	w.catchUp(w.deployment())
	reconcileOwner("v2")
	assert.Empty(t, w.log.Take())
}

func TestRecipeAPausedOwnerKeepsItsWorkloadAndStillRevokes(t *testing.T) {
	w := newRecipeWorld(t)
	viewers := func(names ...string) *rbacv1.RoleBinding { return binding(w.ns, "viewers", "view", users(names...)...) }
	deployment := withImage(w.deployment(), "v1")
	w.sync(w.rbac.For(w.parent).Add(viewers("alice", "bob")).Add(deployment))
	edit(w.world, deployment, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "debug" })
	w.catchUp(deployment)

	w.sync(w.rbac.For(w.parent).Add(viewers("alice")).Keep(deployment))
	assert.Equal(t, "debug", w.storedImage(deployment))
	assert.Equal(t, []string{"alice"}, names(stored(w.world, viewers()).Subjects))

	w.sync(w.rbac.For(w.parent).Keep(viewers()).Keep(deployment))
	assert.Equal(t, []string{"alice"}, names(stored(w.world, viewers()).Subjects), "a kept binding does not follow the spec")

	noBindings := func(_ context.Context, request access.Request) error {
		if _, isBinding := request.Object.(*rbacv1.RoleBinding); isBinding {
			return access.ErrDenied
		}
		return nil
	}
	_, err := w.rbac.For(w.parent, ensure.Allow(noBindings)).Keep(viewers()).Keep(deployment).Sync(w.ctx)
	require.ErrorIs(t, err, access.ErrDenied)
	assert.False(t, w.exists(viewers()), "a policy revokes a kept binding")

	w.sync(w.rbac.For(w.parent).Add(deployment))
	assert.Equal(t, "v1", w.storedImage(deployment))
}

func TestRecipeAGrantExpiresAlsoWhileAnotherMemberFails(t *testing.T) {
	w := newRecipeWorld(t)
	grant, expires := binding(w.namespace(), "on-call", "view", user("alice")), time.Now()
	reconcileOwner := func(now time.Time, config *corev1.ConfigMap) (reconcile.Result, error) {
		set := w.rbac.For(w.parent).Add(config)
		left := expires.Sub(now)
		if left <= 0 {
			_, err := set.Sync(w.ctx)
			return reconcile.Result{}, err
		}
		if _, err := set.Add(grant).Sync(w.ctx); err != nil {
			left = min(left, time.Minute)
		}
		return reconcile.Result{RequeueAfter: left}, nil
	}
	valid, invalid := configMap(w.ns, "config", nil), configMap(w.ns, "config", strs{"not a key": ""})

	next, err := reconcileOwner(expires.Add(-time.Hour), valid)
	require.NoError(t, err)
	assert.Equal(t, time.Hour, next.RequeueAfter)

	next, err = reconcileOwner(expires.Add(-time.Second), invalid)
	require.NoError(t, err)
	assert.Equal(t, time.Second, next.RequeueAfter)
	assert.True(t, w.exists(grant))

	_, err = reconcileOwner(expires, invalid)
	require.ErrorIs(t, err, ensure.ErrInvalid)
	assert.False(t, w.exists(grant))
}
