package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// consents says where a Backup may have objects. Without it, any author could read the ConfigMaps of every namespace.
func consents(backup client.Object, ns *corev1.Namespace) bool {
	return ns.Name == backup.GetNamespace() || ns.Labels["minimal.rbackit.example/backup-from"] == backup.GetNamespace()
}

// backupsNaming finds the Backups that a namespace's consent matters to.
func (r *reconciler) backupsNaming(ctx context.Context, ns client.Object) (requests []ctrl.Request) {
	var backups BackupList
	if err := r.client.List(ctx, &backups); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list Backups")
	}
	for _, backup := range backups.Items {
		if slices.Contains(backup.Spec.Namespaces, ns.GetName()) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&backup)})
		}
	}
	return requests
}
