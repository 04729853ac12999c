// Command consumer stands for an operator that depends on rbackit.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
	"github.com/rbackit/rbackit/merge"
	"github.com/rbackit/rbackit/ownership"
)

func main() {
	ctx := context.Background()
	if err := errors.Join(ensureBinding(ctx), syncWorkload(ctx)); err != nil {
		log.Fatal(err)
	}
}

func ensureBinding(ctx context.Context) error {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")
	result, err := rbac.EnsureRoleBinding(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "alice"}},
	})
	fmt.Println(result)
	return err
}

// syncWorkload has a Service for its owner, which has conditions as a custom resource does.
func syncWorkload(ctx context.Context) error {
	owner := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly", UID: "1"}}
	c := fake.NewClientBuilder().WithObjects(owner).Build()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
		Namespace: owner.Namespace, Name: ownership.Name(owner, "reader"), Labels: merge.Inheritable(owner.Labels),
	}}
	rbac := ensure.New(c, "backup-operator", ensure.Manages(&appsv1.Deployment{}))
	results, err := rbac.For(owner).Add(deployment, ensure.RestartOnChange()).Sync(ctx)
	err = errors.Join(err, status.Patch(ctx, c, owner, &owner.Status.Conditions, status.Ready(results, err)))
	for _, condition := range owner.Status.Conditions {
		fmt.Println(deployment.Name, "is", condition.Reason)
	}
	return err
}
