// Command minimal is a whole operator. It gives each Backup a ServiceAccount that may read the ConfigMaps of the namespaces
// that the Backup names, if they consent.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

//go:generate controller-gen object crd rbac:roleName=backup-operator paths=. output:crd:dir=config output:rbac:dir=config

// Patch on Backups is for the finalizer. The server lets the operator grant only what it holds, hence the ConfigMaps.
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch

func main() {
	flag.Parse() // --kubeconfig
	ctrl.SetLogger(zap.New())
	ctx := ctrl.SetupSignalHandler()
	mgr, err := newManager(ctx, ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err == nil {
		err = mgr.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newManager(ctx context.Context, config *rest.Config, options ctrl.Options) (mgr ctrl.Manager, err error) {
	if options.Scheme, err = newScheme(); err != nil {
		return nil, err
	}
	if mgr, err = ctrl.NewManager(config, options); err != nil {
		return nil, err
	}
	r := newReconciler(mgr.GetClient())
	if err := r.checkPermissions(ctx); err != nil {
		return nil, err
	}
	owners := r.rbac.Handler(&Backup{})
	return mgr, ctrl.NewControllerManagedBy(mgr).For(&Backup{}).
		Watches(&corev1.ServiceAccount{}, owners).
		Watches(&rbacv1.Role{}, owners).
		Watches(&rbacv1.RoleBinding{}, owners).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.backupsNaming)).
		Complete(r)
}

type reconciler struct {
	client.Client
	rbac *ensure.Ensurer
}

func newReconciler(c client.Client) *reconciler {
	return &reconciler{Client: c, rbac: ensure.New(c, "backup-operator",
		ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}),
		// The rules are fixed, but somebody may put a wider Role in place of ours. AtMost then takes the binding away.
		ensure.Allow(access.Namespaces(c, consents), access.AtMost(readConfigMaps())))}
}

func consents(backup client.Object, ns *corev1.Namespace) bool {
	return ns.Name == backup.GetNamespace() || ns.Labels["minimal.rbackit.example/backup-from"] == backup.GetNamespace()
}

// checkPermissions lists the rules that the operator lacks, all at once and before any Backup fails for want of one.
func (r *reconciler) checkPermissions(ctx context.Context) error {
	needs, err := r.rbac.Needs(&Backup{})
	if err != nil {
		return err
	}
	return access.Check(ctx, r.Client, needs.With(access.In("", readConfigMaps(),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{"minimal.rbackit.example"}, Resources: []string{"backups/status"}, Verbs: []string{"patch"}})))
}

// backupsNaming finds the Backups that a namespace's consent matters to, so that giving or withdrawing it acts at once.
func (r *reconciler) backupsNaming(ctx context.Context, ns client.Object) (requests []ctrl.Request) {
	var backups BackupList
	if err := r.List(ctx, &backups); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list Backups")
	}
	for _, backup := range backups.Items {
		if slices.Contains(backup.Spec.Namespaces, ns.GetName()) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&backup)})
		}
	}
	return requests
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

	results, err := r.setFor(backup).Sync(ctx) // also prunes the namespaces that have left the list, or do not consent
	return ctrl.Result{}, errors.Join(err, r.setCondition(ctx, backup, ensure.Condition("Ready", results, err)))
}

func (r *reconciler) setCondition(ctx context.Context, backup *Backup, condition metav1.Condition) error {
	// A patch replaces all conditions. Without the lock, a Backup from a stale cache would undo what was written since.
	patch := client.MergeFromWithOptions(backup.DeepCopy(), client.MergeFromWithOptimisticLock{})
	condition.ObservedGeneration = backup.Generation
	if !meta.SetStatusCondition(&backup.Status.Conditions, condition) {
		return nil
	}
	err := r.Status().Patch(ctx, backup, patch)
	if apierrors.IsConflict(err) {
		return nil // a newer Backup is on its way to the cache, and will be reconciled
	}
	return client.IgnoreNotFound(err)
}

func (r *reconciler) setFor(backup *Backup) *ensure.Set {
	name := nameFor(backup.Namespace, backup.Name)
	set := r.rbac.For(backup).Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: backup.Namespace, Name: name}})
	for _, ns := range backup.Spec.Namespaces {
		set.Add(&rbacv1.Role{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
			Rules:      []rbacv1.PolicyRule{readConfigMaps()},
		})
		set.Add(&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: backup.Namespace, Name: name}},
		})
	}
	return set
}

// nameFor names all objects of one Backup. A namespace has no dot, so no two Backups get the same name.
func nameFor(namespace, name string) string { return "backup." + namespace + "." + name }

func readConfigMaps() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list"}}
}
