package clientset_test

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
)

func Example() {
	cs := fake.NewClientset() // in an operator, kubernetes.NewForConfig(config)
	rbac := ensure.New(clientset.Client(cs), "backup-operator")

	for _, name := range []string{"backup", "backup", "restore"} {
		result, _ := rbac.EnsureRoleBinding(context.Background(), &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Name: name}},
		})
		fmt.Println(result)
	}
	// Output:
	// RoleBinding team-a/backup created: +roleRef ClusterRole/view, +subject ServiceAccount team-a/backup
	// RoleBinding team-a/backup unchanged
	// RoleBinding team-a/backup patched: +subject ServiceAccount team-a/restore
}
