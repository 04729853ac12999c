package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
)

// inputsIndex finds Workloads by the objects that they name and do not own.
const inputsIndex = "inputs"

// watch has mgr reconcile a Workload when it changes, or one of its dependents or inputs does.
func (r *Reconciler) watch(ctx context.Context, mgr ctrl.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.Workload{}, inputsIndex, inputsOf); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.Workload{}).
		WatchesRawSource(r.ensurer.Source(mgr.GetCache(), &v1alpha1.Workload{})).
		Watches(&corev1.ServiceAccount{}, r.enqueueReaders("ServiceAccount")).
		Watches(&corev1.Secret{}, r.enqueueReaders("Secret")).
		Watches(&corev1.Namespace{}, r.enqueueReaders("Namespace")).
		Complete(r)
}

func input(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

func inputsOf(obj client.Object) (inputs []string) {
	workload := obj.(*v1alpha1.Workload)
	for _, component := range workload.Spec.Components {
		if component.ServiceAccountName != "" {
			inputs = append(inputs, input("ServiceAccount", workload.Namespace, component.ServiceAccountName))
		}
	}
	if credentials := workload.Spec.Credentials; credentials != nil {
		inputs = append(inputs, input("Secret", workload.Namespace, credentials.SecretName))
		for _, namespace := range credentials.Namespaces {
			inputs = append(inputs, input("Namespace", "", namespace))
		}
	}
	return inputs
}

// enqueueReaders enqueues the Workloads that have an object of that kind as an input.
func (r *Reconciler) enqueueReaders(kind string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
		var readers v1alpha1.WorkloadList
		key := input(kind, obj.GetNamespace(), obj.GetName())
		if err := r.client.List(ctx, &readers, client.MatchingFields{inputsIndex: key}); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot find the Workloads to enqueue", "input", key)
		}
		for _, workload := range readers.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&workload)})
		}
		return requests
	})
}
