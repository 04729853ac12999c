package requestlog_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// refusingServer answers 409 to everything.
func refusingServer(t *testing.T) *rest.Config {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.Len(t, body, int(r.ContentLength), "recording must not consume the body")
		w.WriteHeader(http.StatusConflict)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, QPS: -1}
}

func TestLogDescribesRequestsInEitherEncoding(t *testing.T) {
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(contentType, func(t *testing.T) {
			var log requestlog.Log
			ctx, config := t.Context(), refusingServer(t)
			config.ContentType = contentType
			c := kubernetes.NewForConfigOrDie(log.Wrap(config))
			bindings := c.RbacV1().RoleBindings("team-a")
			binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "backup"}}
			dry := []string{metav1.DryRunAll}

			_, _ = bindings.Get(ctx, "backup", metav1.GetOptions{})
			_, _ = bindings.List(ctx, metav1.ListOptions{})
			_, _ = bindings.Create(ctx, binding, metav1.CreateOptions{})
			_, _ = bindings.Create(ctx, binding, metav1.CreateOptions{DryRun: dry})
			_, _ = bindings.Update(ctx, binding, metav1.UpdateOptions{})
			_, _ = bindings.Patch(ctx, "backup", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			_ = bindings.Delete(ctx, "backup", metav1.DeleteOptions{})
			_ = bindings.Delete(ctx, "backup", metav1.DeleteOptions{DryRun: dry})
			_, _ = c.RbacV1().ClusterRoles().Get(ctx, "system:api", metav1.GetOptions{})
			_, _ = c.CoreV1().Namespaces().Get(ctx, "team-a", metav1.GetOptions{})
			_, _ = c.CoreV1().Namespaces().Finalize(ctx, &corev1.Namespace{ObjectMeta: binding.ObjectMeta}, metav1.UpdateOptions{})
			_, _ = c.CoreV1().Pods("api").UpdateStatus(ctx, &corev1.Pod{ObjectMeta: binding.ObjectMeta}, metav1.UpdateOptions{})

			requests := log.Take()
			assert.Equal(t, "get rolebindings team-a/backup, list rolebindings in team-a, "+
				"create rolebindings team-a/backup, create rolebindings team-a/backup (dry run), "+
				"update rolebindings team-a/backup, patch rolebindings team-a/backup, "+
				"delete rolebindings team-a/backup, delete rolebindings team-a/backup (dry run), "+
				"get clusterroles system:api, get namespaces team-a, "+
				"update namespaces/finalize backup, update pods/status api/backup", requests.String())
			assert.Equal(t, []string{"create", "update", "patch", "delete", "update", "update"}, requests.Writes().Verbs())
			assert.Empty(t, log.Take())
		})
	}
}

func TestLogRecordsSizeAndStatus(t *testing.T) {
	var log requestlog.Log
	c := kubernetes.NewForConfigOrDie(log.Wrap(refusingServer(t)))

	_, err := c.CoreV1().Secrets("a").Patch(t.Context(), "b", types.MergePatchType, []byte(`{"data":null}`), metav1.PatchOptions{})

	require.ErrorContains(t, err, "secrets b")
	assert.Equal(t, requestlog.Requests{
		{Verb: "patch", Resource: "secrets", Namespace: "a", Name: "b", Sent: 13, Status: http.StatusConflict},
	}, log.Take())
}

func TestLogIgnoresDiscoveryWatchesAndTheOriginalConfig(t *testing.T) {
	var log requestlog.Log
	ctx, config := t.Context(), refusingServer(t)
	c := kubernetes.NewForConfigOrDie(log.Wrap(config))

	for _, path := range []string{"/version", "/api", "/api/v1", "/apis", "/apis/apps", "/apis/apps/v1", "/openapi/v3/apis/apps/v1"} {
		c.RESTClient().Get().AbsPath(path).Do(ctx)
	}
	_, _ = c.CoreV1().Secrets("a").Watch(ctx, metav1.ListOptions{})
	_, _ = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("a").List(ctx, metav1.ListOptions{})

	assert.Empty(t, log.Take())
}

func TestLogLosesNothingUnderConcurrentUse(t *testing.T) {
	var log requestlog.Log
	c := kubernetes.NewForConfigOrDie(log.Wrap(refusingServer(t)))
	const callers = 20
	taken := make([]int, callers)

	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			_, _ = c.CoreV1().Secrets("a").Get(t.Context(), "b", metav1.GetOptions{})
			taken[i] = len(log.Take())
		})
	}
	wg.Wait()

	total := 0
	for _, n := range taken {
		total += n
	}
	assert.Equal(t, callers, total)
}
