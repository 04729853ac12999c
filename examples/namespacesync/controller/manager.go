package controller

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// ManagerOptions returns the scheme and the cache that [Setup] needs of its manager. As they are, the manager listens on
// no port and elects no leader.
func ManagerOptions() manager.Options {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))

	// The cache is narrowed by name, not by label: it must show a user's own object of a managed name. A selector can
	// hold one name only, so the kinds that have two are left to trim.
	only := func(name string) cache.ByObject {
		return cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
	}
	return manager.Options{
		Scheme:  scheme,
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultTransform: trim,
			ByObject: map[client.Object]cache.ByObject{
				&corev1.ServiceAccount{}:     only(accountName),
				&rbacv1.Role{}:               only(sccRoleName),
				&rbacv1.ClusterRoleBinding{}: only(interceptorsName),
			},
		},
	}
}

// trim drops what the controller never reads before it is cached. That is safe because ensure sends patches.
func trim(item any) (any, error) {
	obj, ok := item.(client.Object)
	if !ok {
		return item, nil
	}
	obj.SetManagedFields(nil)
	identity := metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion()}
	switch obj := obj.(type) {
	case *metav1.PartialObjectMetadata:
		obj.Annotations = nil // kubectl apply leaves a Secret's data there
	case *corev1.ConfigMap:
		obj.Data, obj.BinaryData = nil, nil // an injected CA bundle is hundreds of kilobytes
		if !hasManagedName(obj) {
			obj.ObjectMeta = identity
		}
	case *rbacv1.RoleBinding:
		if !hasManagedName(obj) {
			*obj = rbacv1.RoleBinding{ObjectMeta: identity}
		}
	case *rbacv1.ClusterRole:
		if !hasManagedName(obj) {
			*obj = rbacv1.ClusterRole{ObjectMeta: identity}
		}
	}
	return obj, nil
}
