// Command minimal is a whole operator. It gives each Backup a ServiceAccount that may read the ConfigMaps of the namespaces
// that the Backup names. Whoever may write a Backup can thus read any ConfigMap: see the README before you copy it.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

//go:generate controller-gen object crd rbac:roleName=backup-operator paths=. output:crd:dir=config output:rbac:dir=config

// Patch on Backups is for the finalizer. The server lets the operator grant only what it holds, hence the ConfigMaps.
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list

func main() {
	flag.Parse() // --kubeconfig
	ctrl.SetLogger(zap.New())
	mgr, err := newManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err == nil {
		err = mgr.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newManager(config *rest.Config, options ctrl.Options) (mgr ctrl.Manager, err error) {
	if options.Scheme, err = newScheme(); err != nil {
		return nil, err
	}
	if mgr, err = ctrl.NewManager(config, options); err != nil {
		return nil, err
	}
	rbac := ensure.New(mgr.GetClient(), "backup-operator",
		ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}),
		// Whoever can annotate an object can forge a claim on it, to have the operator delete it, but cannot rename it.
		ensure.Trust(func(owner ownership.Ref, obj client.Object) bool {
			return obj.GetName() == nameFor(owner.Namespace, owner.Name)
		}))
	owners := rbac.Handler(&Backup{})
	return mgr, ctrl.NewControllerManagedBy(mgr).For(&Backup{}).
		Watches(&corev1.ServiceAccount{}, owners).
		Watches(&rbacv1.Role{}, owners).
		Watches(&rbacv1.RoleBinding{}, owners).
		Complete(&reconciler{Client: mgr.GetClient(), rbac: rbac})
}

// nameFor names all objects of one Backup. A namespace has no dot, so no two Backups get the same name.
func nameFor(namespace, name string) string { return "backup." + namespace + "." + name }

type reconciler struct {
	client.Client
	rbac *ensure.Ensurer
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	backup := &Backup{}
	if err := r.Get(ctx, req.NamespacedName, backup); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if backup.DeletionTimestamp != nil {
		_, err := r.rbac.Finalize(ctx, backup) // deletes all that it holds, and removes the finalizer that Sync added
		return ctrl.Result{}, err
	}

	name := nameFor(backup.Namespace, backup.Name)
	set := r.rbac.For(backup).Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: backup.Namespace, Name: name}})
	for _, ns := range backup.Spec.Namespaces {
		set.Add(&rbacv1.Role{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list"}}},
		})
		set.Add(&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: backup.Namespace, Name: name}},
		})
	}
	results, err := set.Sync(ctx) // also prunes the namespaces that have left the list

	ready, before := ensure.Condition("Ready", results, err), backup.DeepCopy()
	ready.ObservedGeneration = backup.Generation
	if meta.SetStatusCondition(&backup.Status.Conditions, ready) {
		err = errors.Join(err, client.IgnoreNotFound(r.Status().Patch(ctx, backup, client.MergeFrom(before))))
	}
	return ctrl.Result{}, err
}
