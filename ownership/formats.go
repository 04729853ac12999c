package ownership

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Format returns the owners that another tool's annotations name, for [Reading]. Such owners are only enqueued: they hold
// nothing, and nothing is deleted for them.
type Format func(dependent client.Object) []Ref

// OperatorSDK is the [Format] of the annotations operator-sdk/primary-resource and operator-sdk/primary-resource-type.
func OperatorSDK(dependent client.Object) []Ref {
	kind := schema.ParseGroupKind(annotation(dependent, "operator-sdk/primary-resource-type"))
	return NameAnnotation("operator-sdk/primary-resource", kind)(dependent)
}

// ServiceAccountToken is the [Format] of a token Secret: kubernetes.io/service-account.name and .uid name a ServiceAccount in
// the Secret's namespace.
func ServiceAccountToken(dependent client.Object) []Ref {
	name := annotation(dependent, corev1.ServiceAccountNameKey)
	if name == "" {
		return nil
	}
	uid := types.UID(annotation(dependent, corev1.ServiceAccountUIDKey))
	return []Ref{{Kind: "ServiceAccount", Namespace: dependent.GetNamespace(), Name: name, UID: uid}}
}

// NameAnnotation returns the [Format] of an annotation that holds "namespace/name" of an owner of the given kind, as
// the cloud credential operator writes it. A bare name is a cluster-scoped owner.
func NameAnnotation(key string, kind schema.GroupKind) Format {
	return func(dependent client.Object) []Ref {
		namespace, name, err := cache.SplitMetaNamespaceKey(annotation(dependent, key))
		if err != nil || name == "" || kind.Kind == "" {
			return nil
		}
		return []Ref{{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}}
	}
}

func annotation(obj client.Object, key string) string {
	if object.IsNil(obj) {
		return ""
	}
	return obj.GetAnnotations()[key]
}
