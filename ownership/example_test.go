package ownership_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ownership"
)

func ExampleEnqueueOwners() {
	_ = func(mgr ctrl.Manager, reconciler reconcile.Reconciler) error {
		return ctrl.NewControllerManagedBy(mgr).
			For(&appsv1.Deployment{}).
			Watches(&rbacv1.RoleBinding{}, ownership.EnqueueOwners(mgr.GetScheme(), &appsv1.Deployment{})).
			Complete(reconciler)
	}
}

func ExampleSet() {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "team-b", Name: "reader"}}
	owner := ownership.Ref{Group: "example.com", Kind: "Backup", Namespace: "team-a", Name: "nightly"}
	if err := ownership.Set(role, ownership.Claim{Owner: owner, Manager: "backup-operator"}); err != nil {
		fmt.Println(err)
	}

	claims, _ := ownership.Claims(role)
	fmt.Println(claims[0].Owner, claims[0].Mode)
	fmt.Println(ownership.Selector("backup-operator", owner))
	// Output:
	// Backup team-a/nightly Exclusive
	// owner.rbackit/e03716c9964bffcb015eb5429dcfbb63
}

func ExampleName() {
	owner := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly"}}
	lookalike := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "a-nightly"}}

	fmt.Println(ownership.Name(owner, "reader"))
	fmt.Println(ownership.Name(lookalike, "reader"))
	// Output:
	// team-a-nightly-reader-5a1d55ea77df7e7ee0c5
	// team-a-nightly-reader-fc543f033557842fe486
}
