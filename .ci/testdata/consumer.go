// Command consumer stands for an operator that depends on rbackit.
package main

import (
	"context"
	"fmt"
	"log"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
)

func main() {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")
	result, err := rbac.EnsureRoleBinding(context.Background(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "alice"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
}
