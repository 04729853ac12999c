package ownership_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ownership"
)

// enqueued returns whom h enqueues when obj loses all its annotations.
func enqueued(t *testing.T, h handler.EventHandler, obj client.Object) (owners []string) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	h.Update(t.Context(), event.UpdateEvent{ObjectOld: obj, ObjectNew: dependent()}, queue)
	for queue.Len() > 0 {
		request, _ := queue.Get()
		owners = append(owners, request.String())
	}
	return owners
}

func TestTheHandlerEnqueuesEveryTrustedOwnerOfItsKind(t *testing.T) {
	obj, otherKind := dependent(), claimOf("pod", ownership.Shared)
	otherKind.Owner.Kind = "Pod"
	for _, c := range []ownership.Claim{claimOf("a", ownership.Shared), claimOf("b", ownership.Shared), claimOf("c", ownership.Contributor), otherKind} {
		require.NoError(t, ownership.Set(obj, c))
	}
	obj.Annotations["owner.rbackit/damaged"] = "{"
	notB := ownership.Trusting(func(owner ownership.Ref, _ client.Object) bool { return owner.Name != "b" })

	assert.ElementsMatch(t, []string{"team-a/a", "team-a/b", "team-a/c"}, enqueued(t, ownership.EnqueueOwners(scheme.Scheme, &corev1.ConfigMap{}), obj))
	assert.ElementsMatch(t, []string{"team-a/a", "team-a/c"}, enqueued(t, ownership.EnqueueOwners(scheme.Scheme, &corev1.ConfigMap{}, notB, nil, ownership.Reading(nil)), obj))
	assert.Empty(t, enqueued(t, ownership.EnqueueOwners(runtime.NewScheme(), &corev1.ConfigMap{}), obj))
	assert.Empty(t, enqueued(t, ownership.EnqueueOwners(scheme.Scheme, nil), obj))
}

func TestTheHandlerReadsOtherToolsAnnotationsWhenAskedTo(t *testing.T) {
	const resource, kind = "operator-sdk/primary-resource", "operator-sdk/primary-resource-type"
	byName := ownership.NameAnnotation("example.com/request", schema.GroupKind{Group: "apps", Kind: "Deployment"})
	reading := ownership.Reading(ownership.OperatorSDK, ownership.ServiceAccountToken, byName)
	for _, test := range []struct {
		annotations map[string]string
		owner       client.Object
		want        []string
	}{
		{map[string]string{resource: "ns/x", kind: "Deployment.apps"}, &appsv1.Deployment{}, []string{"ns/x"}},
		{map[string]string{resource: "/x", kind: "Namespace"}, &corev1.Namespace{}, []string{"/x"}},
		{map[string]string{resource: "ns/x", kind: "Deployment.other"}, &appsv1.Deployment{}, nil},
		{map[string]string{resource: "ns/x"}, &appsv1.Deployment{}, nil},
		{map[string]string{corev1.ServiceAccountNameKey: "x"}, &corev1.ServiceAccount{}, []string{"team-b/x"}},
		{map[string]string{"example.com/request": "ns/x"}, &appsv1.Deployment{}, []string{"ns/x"}},
		{map[string]string{"example.com/request": "a/b/c"}, &appsv1.Deployment{}, nil},
		{map[string]string{"example.com/request": "ns/"}, &appsv1.Deployment{}, nil},
	} {
		obj := dependent()
		obj.Annotations = test.annotations
		assert.Equal(t, test.want, enqueued(t, ownership.EnqueueOwners(scheme.Scheme, test.owner, reading), obj), test.annotations)
		assert.Empty(t, enqueued(t, ownership.EnqueueOwners(scheme.Scheme, test.owner), obj))
	}
}
