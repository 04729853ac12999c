package status_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
	"github.com/rbackit/rbackit/internal/testing/kubelet"
)

// cachedClient is like a manager's. Its writes and live reads go to w.log.
func (w *world) cachedClient() client.Client {
	informers, err := cache.New(server.Config(), cache.Options{Scheme: w.admin.Scheme()})
	require.NoError(w, err)
	stopped := make(chan error, 1)
	go func() { stopped <- informers.Start(w.ctx) }()
	w.Cleanup(func() { assert.NoError(w, <-stopped) })
	require.True(w, informers.WaitForCacheSync(w.ctx))
	c, err := client.New(w.log.Wrap(server.Config()), client.Options{Scheme: w.admin.Scheme(), Cache: &client.CacheOptions{Reader: informers}})
	require.NoError(w, err)
	return c
}

func TestReadyFollowsARolloutOfTheRealController(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	const replicas = 2
	c, backup := w.cachedClient(), w.createBackup()
	rbac := ensure.New(c, "test-operator", ensure.Manages(&appsv1.Deployment{}))
	reconcile := func(image string) string {
		results, err := rbac.For(backup).Add(deployment(w.ns, "web", image, replicas)).Sync(w.ctx)
		require.NoError(t, err)
		require.NoError(t, status.Patch(w.ctx, c, backup, &backup.Status.Conditions, status.Ready(results, err)))
		return summary(w.storedBackup().Status.Conditions[0])
	}
	runningImages := func() (images []string) {
		var pods corev1.PodList
		require.NoError(t, w.admin.List(w.ctx, &pods, client.InNamespace(w.ns)))
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				images = append(images, pod.Spec.Containers[0].Image)
			}
		}
		return images
	}
	rolling := "Ready=False Progressing: Deployment " + w.ns + "/web: its rollout is not complete"

	for _, image := range []string{"web:1", "web:2"} {
		// For the second image, the reply to the write still has the status of the first rollout, which is complete.
		require.Equal(t, rolling, reconcile(image))
		w.requests()

		// Each round starts the pods that there are by then, so Ready is asked at every step of the rollout.
		for deadline := time.Now().Add(time.Minute); ; {
			ready := reconcile(image)
			if ready == allReady {
				break
			}
			require.Equal(t, rolling, ready)
			require.True(t, time.Now().Before(deadline), "the rollout does not end")
			_, err := kubelet.StartPods(w.ctx, w.admin, client.InNamespace(w.ns))
			require.NoError(t, err)
		}
		assert.Equal(t, []string{image, image}, runningImages())
		assert.Equal(t, "patch backups/status "+w.ns+"/nightly", w.log.Take().Writes().String(), "the status is written once, when Ready turns True")

		assert.Equal(t, allReady, reconcile(image))
		assert.Empty(t, w.requests(), "at rest")
	}
}

func TestAnIdleOrPausedDeploymentOfTheRealControllerIsCurrent(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	stopped := make(chan error, 1)
	go func() { stopped <- kubelet.Run(w.ctx, w.admin, client.InNamespace(w.ns)) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	web := create(w, deployment(w.ns, "web", "web:1", 0))

	for _, spec := range []string{`{}`, `{"replicas": 1}`, `{"paused": true}`} {
		require.NoError(t, w.admin.Patch(w.ctx, web, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			stored := &appsv1.Deployment{}
			require.NoError(t, w.admin.Get(w.ctx, client.ObjectKeyFromObject(web), stored))
			assert.Equal(t, current, verdictOf(stored))
		}, time.Minute, 10*time.Millisecond, spec)
	}
}
