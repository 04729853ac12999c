package kinds

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// The seven kinds that rbackit can merge.
var (
	ServiceAccount = builtIn(
		Kind{GVK: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), Namespaced: true, Body: SecretRefs, checkName: validation.IsDNS1123Subdomain},
		func(obj client.Object) fields.Fields {
			a := obj.(*corev1.ServiceAccount)
			return fields.Fields{Metadata: metadataOf(&a.ObjectMeta), Secrets: a.Secrets, PullSecrets: a.ImagePullSecrets, Automount: a.AutomountServiceAccountToken}
		},
		func(a *corev1.ServiceAccount, f fields.Fields) {
			a.Secrets, a.ImagePullSecrets, a.AutomountServiceAccountToken = f.Secrets, f.PullSecrets, f.Automount
		},
	)
	Role = builtIn(
		Kind{GVK: rbacv1.SchemeGroupVersion.WithKind("Role"), Namespaced: true, Body: Rules, checkName: fields.PathSegment},
		func(obj client.Object) fields.Fields {
			r := obj.(*rbacv1.Role)
			return fields.Fields{Metadata: metadataOf(&r.ObjectMeta), Rules: r.Rules}
		},
		func(r *rbacv1.Role, f fields.Fields) { r.Rules = f.Rules },
	)
	ClusterRole = builtIn(
		Kind{GVK: rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), Body: Rules, checkName: fields.PathSegment},
		func(obj client.Object) fields.Fields {
			r := obj.(*rbacv1.ClusterRole)
			return fields.Fields{Metadata: metadataOf(&r.ObjectMeta), Rules: r.Rules, Aggregation: r.AggregationRule}
		},
		func(r *rbacv1.ClusterRole, f fields.Fields) { r.Rules, r.AggregationRule = f.Rules, f.Aggregation },
	)
	RoleBinding = builtIn(
		Kind{GVK: rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), Namespaced: true, Body: Subjects, checkName: fields.PathSegment},
		func(obj client.Object) fields.Fields {
			b := obj.(*rbacv1.RoleBinding)
			return fields.Fields{Metadata: metadataOf(&b.ObjectMeta), RoleRef: &b.RoleRef, Subjects: b.Subjects}
		},
		func(b *rbacv1.RoleBinding, f fields.Fields) { b.RoleRef, b.Subjects = *f.RoleRef, f.Subjects },
	)
	ClusterRoleBinding = builtIn(
		Kind{GVK: rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), Body: Subjects, checkName: fields.PathSegment},
		func(obj client.Object) fields.Fields {
			b := obj.(*rbacv1.ClusterRoleBinding)
			return fields.Fields{Metadata: metadataOf(&b.ObjectMeta), RoleRef: &b.RoleRef, Subjects: b.Subjects}
		},
		func(b *rbacv1.ClusterRoleBinding, f fields.Fields) { b.RoleRef, b.Subjects = *f.RoleRef, f.Subjects },
	)
	ConfigMap = builtIn(
		Kind{GVK: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Namespaced: true, Body: Data, checkName: validation.IsDNS1123Subdomain},
		func(obj client.Object) fields.Fields {
			m := obj.(*corev1.ConfigMap)
			return fields.Fields{Metadata: metadataOf(&m.ObjectMeta), Text: m.Data, Binary: m.BinaryData, Immutable: m.Immutable}
		},
		func(m *corev1.ConfigMap, f fields.Fields) {
			m.Data, m.BinaryData, m.Immutable = f.Text, f.Binary, f.Immutable
		},
	)
	Secret = builtIn(
		Kind{GVK: corev1.SchemeGroupVersion.WithKind("Secret"), Namespaced: true, Body: Data, checkName: validation.IsDNS1123Subdomain},
		func(obj client.Object) fields.Fields {
			s := obj.(*corev1.Secret)
			return fields.Fields{Metadata: metadataOf(&s.ObjectMeta), SecretData: s.Data, SecretType: s.Type, Immutable: s.Immutable}
		},
		func(s *corev1.Secret, f fields.Fields) {
			s.Data, s.Type, s.Immutable = f.SecretData, f.SecretType, f.Immutable
		},
	)
)

// AllBuiltIn returns the seven kinds.
func AllBuiltIn() []*Kind {
	return []*Kind{ServiceAccount, Role, RoleBinding, ClusterRole, ClusterRoleBinding, ConfigMap, Secret}
}

// BuiltInOf returns the kind of a typed object if it is one of the seven, and otherwise nil. It accepts nil pointers.
func BuiltInOf(obj client.Object) (k *Kind, isNil bool) {
	switch typed := obj.(type) {
	case *rbacv1.RoleBinding:
		return RoleBinding, typed == nil
	case *rbacv1.ClusterRoleBinding:
		return ClusterRoleBinding, typed == nil
	case *rbacv1.Role:
		return Role, typed == nil
	case *rbacv1.ClusterRole:
		return ClusterRole, typed == nil
	case *corev1.ServiceAccount:
		return ServiceAccount, typed == nil
	case *corev1.ConfigMap:
		return ConfigMap, typed == nil
	case *corev1.Secret:
		return Secret, typed == nil
	}
	return nil, object.IsNil(obj)
}

// Whole returns the built-in description of k if it is one of the seven kinds in any form, and otherwise k.
func (k *Kind) Whole() *Kind {
	for _, builtIn := range AllBuiltIn() {
		if builtIn.ID == k.ID {
			return builtIn
		}
	}
	return k
}

// RoleOf names the role that a binding in namespace refers to.
func RoleOf(ref *rbacv1.RoleRef, namespace string) Key {
	if ref.Kind == ClusterRole.GVK.Kind {
		return ClusterRole.KeyOf(client.ObjectKey{Name: ref.Name})
	}
	return Role.KeyOf(client.ObjectKey{Namespace: namespace, Name: ref.Name})
}

// KindOfRole returns the kind of a Key that RoleOf has returned.
func KindOfRole(role Key) *Kind {
	if role.Kind == ClusterRole.ID {
		return ClusterRole
	}
	return Role
}

// builtIn completes k with the two functions that map its Go type. write need not set the metadata.
// read asserts the type itself: a wrapper would copy its result, which shows in a call that changes nothing.
func builtIn[T any, P interface {
	*T
	client.Object
}](k Kind, read func(client.Object) fields.Fields, write func(P, fields.Fields)) *Kind {
	k.ID = unique.Make(k.GVK.GroupKind())
	k.New = func() client.Object { return P(new(T)) }
	k.Read = read
	k.With = func(obj client.Object, f fields.Fields) client.Object {
		shallow := *obj.(P)
		write(&shallow, f)
		SetMetadata(P(&shallow), f.Metadata)
		return P(&shallow)
	}
	return &k
}

func metadataOf(m *metav1.ObjectMeta) fields.Metadata {
	return fields.Metadata{Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations, OwnerReferences: m.OwnerReferences, Finalizers: m.Finalizers}
}
