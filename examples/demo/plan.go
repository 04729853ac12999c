package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

// entry is an object of the files, with what the demo has found out about its kind.
type entry struct {
	obj *unstructured.Unstructured
	kindInfo
}

// identity leaves out the version, since each version of a kind shows the same objects.
type identity struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func identityOf(obj *unstructured.Unstructured) identity {
	return identity{obj.GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(obj)}
}

func clusterWide(gvk schema.GroupVersionKind, name string) identity {
	return identity{gvk.GroupKind(), client.ObjectKey{Name: name}}
}

// plan gives each object its namespace and its turn, or the reason to skip it. It writes nothing.
func plan(ctx context.Context, s *stage, objects []*unstructured.Unstructured, namespace string) (wanted, skipped []entry, err error) {
	infos, err := lookUpKinds(ctx, s, objects)
	if err != nil {
		return nil, nil, err
	}
	seen := map[identity]*unstructured.Unstructured{}
	for _, obj := range objects {
		e := entry{obj, infos[obj.GroupVersionKind()]}
		if e.skip != "" {
			skipped = append(skipped, e)
			continue
		}
		if e.namespaced {
			obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace))
		} else if e.err == nil {
			obj.SetNamespace("")
		}

		if earlier := seen[identityOf(obj)]; earlier != nil && obj.GetName() != "" {
			if !equality.Semantic.DeepEqual(earlier, obj) {
				// Each could undo the other on every pass.
				return nil, nil, fmt.Errorf("%s is given twice, with different contents: keep one", describe(obj))
			}
			continue
		}
		seen[identityOf(obj)] = obj

		if e.skip = callOutOf(obj); e.skip != "" {
			skipped = append(skipped, e)
		} else {
			wanted = append(wanted, e)
		}
	}
	slices.SortStableFunc(wanted, func(a, b entry) int { return turn(a.obj) - turn(b.obj) })
	return wanted, skipped, nil
}

// turn puts first what others need. The server drops a token Secret that has no account, and lets most users bind only
// a role that exists. Pods start at once on a real cluster, so workloads come after their permissions and their data.
func turn(obj *unstructured.Unstructured) int {
	switch obj.GroupVersionKind().GroupKind() {
	case namespaceKind.GroupKind(), crdKind.GroupKind():
		return 0
	case schema.GroupKind{Kind: "ServiceAccount"}:
		return 1
	case schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}, schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}:
		return 2
	case schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}, schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}:
		return 3
	case schema.GroupKind{Kind: "ConfigMap"}, schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Kind: "PersistentVolumeClaim"}:
		return 4
	default:
		return 5
	}
}
