package ensure_test

import (
	"context"
	"crypto/rand"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func ExampleEnsurer_EnsureRoleBinding() {
	ctx := context.Background()
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator") // in an operator, mgr.GetClient()

	for _, name := range []string{"backup", "backup", "restore"} {
		result, _ := rbac.EnsureRoleBinding(ctx, &rbacv1.RoleBinding{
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

func ExampleEnsurer_RemoveSubjects() {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "readers"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "alice"}, {Kind: "User", Name: "bob"}},
	}
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(binding).Build(), "backup-operator")

	fmt.Println(rbac.RemoveSubjects(context.Background(), binding, []rbacv1.Subject{{Kind: "User", Name: "bob"}}))
	// Output: ClusterRoleBinding readers patched: -subject User bob <nil>
}

func ExampleSet_Sync() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), "backup-operator",
		ensure.Manages(&corev1.ServiceAccount{}), ensure.Allow(access.Anywhere())) // or access.Namespaces, if tenants choose them

	for _, namespaces := range [][]string{{"team-a", "team-b"}, {"team-a"}} {
		set := rbac.For(owner)
		for _, ns := range namespaces {
			set.Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "backup"}})
		}
		results, _ := set.Sync(context.Background())
		fmt.Println(results)
	}
	// Output:
	// [ServiceAccount team-a/backup created: +claim ServiceAccount team-b/backup created: +claim]
	// [ServiceAccount team-a/backup unchanged ServiceAccount team-b/backup deleted]
}

func ExampleDisposable() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), "backup-operator", ensure.Manages(&corev1.Secret{}))
	generated := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name}, StringData: map[string]string{"key": rand.Text()}}
	}
	_, _ = rbac.For(owner, ensure.InitialData("key")).Add(generated("encryption")).Add(generated("session"), ensure.Disposable()).Sync(context.Background())

	results, _ := rbac.For(owner).Sync(context.Background())
	for _, result := range results {
		fmt.Println(result)
	}
	// Output:
	// Secret ops/encryption patched: +annotation rbackit/retained, -claim, -record
	// Secret ops/session deleted
}

func ExampleAllow() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), "backup-operator",
		ensure.Manages(&rbacv1.Role{}), ensure.Allow(access.OwnNamespace()))

	results, _ := rbac.For(owner).
		Add(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "backup"}}).
		Add(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "backup"}}).
		Sync(context.Background())
	for _, result := range results {
		fmt.Println(result.Key, result.Reason())
	}
	// Output:
	// ops/backup Created
	// kube-system/backup Denied
}

func ExampleEnsurer_Needs() {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator", ensure.Manages(&rbacv1.Role{}, &rbacv1.RoleBinding{}))

	needs, _ := rbac.Needs(&corev1.ConfigMap{}) // your custom resource
	fmt.Print(needs.Markers())
	// Output:
	// // +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;patch;watch
	// // +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings;roles,verbs=create;delete;get;list;patch;watch
}

func ExampleEnsurer_Collector() {
	_ = func(mgr ctrl.Manager) error {
		rbac := ensure.New(mgr.GetClient(), "backup-operator",
			ensure.Manages(&rbacv1.RoleBinding{}),
			ensure.Reader(mgr.GetAPIReader()),
			ensure.Trust(func(owner ownership.Ref, dependent client.Object) bool {
				return dependent.GetName() == "backup:"+owner.Namespace+":"+owner.Name
			}))
		collector, err := rbac.Collector(ensure.CollectorOptions{Owners: []client.Object{&corev1.ConfigMap{}}})
		if err != nil {
			return err
		}
		return mgr.Add(collector)
	}
}

func ExampleEnsurer_PodIdentity() {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")
	managed := &corev1.ServiceAccount{
		ObjectMeta:       metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
	}

	fmt.Println(rbac.PodIdentity(context.Background(), managed, ""))
	fmt.Println(rbac.PodIdentity(context.Background(), managed, "own"))
	// Output:
	// {backup [] [{registry}]} <nil>
	// {own [{registry}] []} ServiceAccount team-a/own: it does not exist: create it, or leave the account's name unset
}

func ExampleInitialData() {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")

	for _, generated := range []string{"first", "second"} { // in an operator, rand.Text()
		result, _ := rbac.EnsureSecret(context.Background(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
			StringData: map[string]string{"password": generated},
		}, ensure.InitialData("password"))
		fmt.Println(result.Operation, string(result.Object().(*corev1.Secret).Data["password"]))
	}
	// Output:
	// created first
	// unchanged first
}

func ExampleEnsurer_Ensure_otherKinds() {
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator")
	for _, port := range []int32{80, 80, 8080} {
		result, _ := rbac.Ensure(context.Background(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: port}}},
		})
		fmt.Println(result)
	}
	// Output:
	// Service team-a/backup created
	// Service team-a/backup unchanged
	// Service team-a/backup patched: ~spec ports
}

func ExampleSucceeds() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	c, accounts := fake.NewClientBuilder().WithObjects(owner).Build(), ensure.Manages(&corev1.ServiceAccount{})
	account := func(name string) client.Object {
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name}}
	}
	_, _ = ensure.New(c, "snapshot-operator", accounts).For(owner).Add(account("writer")).Add(account("reader")).Sync(context.Background())

	renamed := ensure.New(c, "backup-operator", accounts, ensure.Succeeds(ownership.Claim{Manager: "snapshot-operator"}))
	results, _ := renamed.For(owner).Add(account("writer")).Sync(context.Background())
	for _, result := range results {
		fmt.Println(result.Key.Name, result.Operation)
	}
	// Output:
	// writer patched
	// reader deleted
}

func ExampleEnsurer_Source() {
	_ = func(mgr ctrl.Manager, r reconcile.Reconciler) error {
		rbac := ensure.New(mgr.GetClient(), "backup-operator", ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.RoleBinding{}))
		owner := &corev1.ConfigMap{} // your custom resource
		return ctrl.NewControllerManagedBy(mgr).For(owner).WatchesRawSource(rbac.Source(mgr.GetCache(), owner)).Complete(r)
	}
}

func ExampleRestartOnChange() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "nightly"}} // your custom resource
	c := fake.NewClientBuilder().WithObjects(owner).WithReturnManagedFields().Build()
	rbac := ensure.New(c, "backup-operator", ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{}))

	name := metav1.ObjectMeta{Namespace: "ops", Name: "backup"}
	deployment := &appsv1.Deployment{ObjectMeta: name}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main", EnvFrom: []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name.Name}}},
	}}}
	for _, level := range []string{"info", "info", "debug"} {
		config := &corev1.ConfigMap{ObjectMeta: name, Data: map[string]string{"LOG_LEVEL": level}}
		results, _ := rbac.For(owner).Add(config).Add(deployment, ensure.RestartOnChange()).Sync(context.Background())
		fmt.Println(results[1].Operation)
	}
	// Output:
	// created
	// unchanged
	// patched
}

func ExampleEnsurer_Handler() {
	_ = func(mgr ctrl.Manager, rbac *ensure.Ensurer, r reconcile.Reconciler) error {
		owners := rbac.Handler(&corev1.ConfigMap{}) // your custom resource
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).
			Watches(&rbacv1.Role{}, owners).
			Watches(&rbacv1.RoleBinding{}, owners).
			Complete(r)
	}
}
