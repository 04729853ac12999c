package ensure_test

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

type strs = map[string]string

func named(ns, name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: ns, Name: name} }

func account(ns, name string, pullSecrets ...string) *corev1.ServiceAccount {
	a := &corev1.ServiceAccount{ObjectMeta: named(ns, name)}
	for _, name := range pullSecrets {
		a.ImagePullSecrets = append(a.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return a
}

func role(ns, name string, rules ...rbacv1.PolicyRule) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: named(ns, name), Rules: rules}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: named("", name), Rules: rules}
}

// binding binds a ClusterRole.
func binding(ns, name, clusterRole string, subjects ...rbacv1.Subject) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(ns, name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, Subjects: subjects}
}

// bindingOf binds a Role, and has its name.
func bindingOf(r *rbacv1.Role, subjects ...rbacv1.Subject) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(r.Namespace, r.Name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: r.Name}, Subjects: subjects}
}

func clusterBinding(name, clusterRole string, subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: named("", name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, Subjects: subjects}
}

func configMap(ns, name string, data strs) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(ns, name), Data: data}
}

func secret(ns, name string, data strs) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(ns, name), StringData: data}
}

// rule takes comma-separated verbs and core resources.
func rule(verbs, resources string) rbacv1.PolicyRule { return ruleIn("", verbs, resources) }

func ruleIn(group, verbs, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: strings.Split(verbs, ","), Resources: strings.Split(resources, ",")}
}

func user(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.UserKind, Name: name} }

func users(names ...string) (subjects []rbacv1.Subject) {
	for _, name := range names {
		subjects = append(subjects, user(name))
	}
	return subjects
}

func robot(ns, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: ns, Name: name}
}

func names(subjects []rbacv1.Subject) (list []string) {
	for _, s := range subjects {
		list = append(list, s.Name)
	}
	return list
}

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

// with returns a changed copy of obj.
func with[T client.Object](obj T, change func(T)) T {
	obj = clone(obj)
	change(obj)
	return obj
}

func labelled[T client.Object](obj T, labels strs) T {
	return with(obj, func(o T) { o.SetLabels(labels) })
}

func annotated[T client.Object](obj T, annotations strs) T {
	return with(obj, func(o T) { o.SetAnnotations(annotations) })
}

// keysWith returns the keys of m that contain part, sorted.
func keysWith(m strs, part string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool { return !strings.Contains(key, part) })
}

// usersKeys returns m without rbackit's own keys.
func usersKeys(m strs) strs {
	kept := strs{}
	for key, value := range m {
		if !strings.Contains(key, "rbackit") {
			kept[key] = value
		}
	}
	return kept
}

func operations(results []ensure.Result) (list []ensure.Operation) {
	for _, result := range results {
		list = append(list, result.Operation)
	}
	return list
}

func changes(result ensure.Result) (list []string) {
	for _, change := range result.Changes {
		list = append(list, change.String())
	}
	return list
}
