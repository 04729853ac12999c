package status_test

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
)

func ExampleOf() {
	web := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Generation: 1},
		Status:     appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1},
	}
	state, _ := status.Of(web)
	fmt.Println(state)

	web.Generation++ // the spec has changed, and the status is still that of the old pods
	fmt.Println(status.Of(web))
	// Output:
	// Current
	// Progressing its rollout is not complete
}

func ExampleReady() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), "backup-operator", ensure.Manages(&corev1.Service{}))
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "restore"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	}

	results, err := rbac.For(owner).Add(service).Sync(context.Background())
	ready := status.Ready(results, err) // for status.Patch

	fmt.Println(ready.Status, ready.Reason)
	fmt.Println(ready.Message)
	// Output:
	// False Progressing
	// Service ops/restore: its load balancer has no address
}

// A volume claim that only a CronJob mounts may stay pending until the first run, which need not keep its owner from being ready.
func ExampleCheck() {
	pendingIsFine := func(obj client.Object) (status.State, string, bool) {
		claim, ok := obj.(*corev1.PersistentVolumeClaim)
		return status.Current, "", ok && claim.Status.Phase != corev1.ClaimLost
	}
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "archive"}}

	result, err := rbac.Ensure(context.Background(), claim)

	fmt.Println(status.Ready([]ensure.Result{result}, err).Status)
	fmt.Println(status.Ready([]ensure.Result{result}, err, pendingIsFine).Status)
	// Output:
	// False
	// True
}
