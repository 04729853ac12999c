package access_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

func ExampleGranted() {
	meta := metav1.ObjectMeta{Namespace: "team-a", Name: "backup"}
	granted, err := access.Granted(
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "get"}}}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}},
	)
	if err != nil {
		panic(err)
	}
	fmt.Print(granted, granted.Markers())
	// Output:
	// # cluster-wide
	// - apiGroups: [rbac.authorization.k8s.io]
	//   resources: [clusterroles]
	//   resourceNames: [view]
	//   verbs: [bind]
	// # in namespace team-a
	// - apiGroups: [""]
	//   resources: [configmaps]
	//   verbs: [get, list]
	// // +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=view,verbs=bind
	// // +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list,namespace=team-a
}

func ExampleCheckGrant() {
	// set is what the reconciler would sync for the object that is being admitted.
	_ = func(ctx context.Context, c client.Client, req admission.Request, set *ensure.Set) admission.Response {
		switch err := access.CheckGrant(ctx, c, req.UserInfo, set.Objects()...); {
		case errors.Is(err, access.ErrDenied):
			return admission.Denied(err.Error())
		case err != nil:
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return admission.Allowed("")
	}
}

func ExampleAtMost() {
	policy := access.AtMost(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}})

	// An operator gives the policy to ensure.Allow, which asks it so.
	err := policy(context.Background(), access.Request{Object: &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"}, Verbs: []string{"get"}}},
	}})
	fmt.Println(errors.Is(err, access.ErrDenied), err)
	// Output: true it has rules that the operator does not grant (get on secrets): ask for less
}
