package ensure

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/ownwrites"
)

// kind describes a kind to the one write path. A value is never changed once it is made.
type kind struct {
	gvk        schema.GroupVersionKind
	id         unique.Handle[schema.GroupKind]
	namespaced bool
	form       form
	binds      bool // it is a binding
	takes      flag // the options for its body
	checkName  func(string) []string

	empty func() client.Object
	read  func(client.Object) fields.Fields
	// with returns a copy of the object that has the given fields. The two may share memory.
	with func(client.Object, fields.Fields) client.Object
}

// form is how objects of a kind are held in memory.
type form uint8

const (
	builtIn form = iota
	typedForm
	unstructuredForm
	metadataForm
	ownerForm // only what the finalizer needs, so no other call may build on it
)

func (k *kind) sameForm(other *kind) bool { return k.gvk == other.gvk && k.form == other.form }

func (k *kind) keyOf(key client.ObjectKey) ownwrites.Key {
	return ownwrites.Key{Kind: k.id, Object: key}
}

// blank returns an object that has only its name.
func (k *kind) blank(key client.ObjectKey) client.Object {
	obj := k.empty()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// builtInKind completes k with the two functions that map its Go type. write need not set the metadata.
// read asserts the type itself: a wrapper would copy its result, which shows in a call that changes nothing.
func builtInKind[T any, P interface {
	*T
	client.Object
}](k kind, read func(client.Object) fields.Fields, write func(P, fields.Fields)) *kind {
	k.empty = func() client.Object { return P(new(T)) }
	k.id, k.read = unique.Make(k.gvk.GroupKind()), read
	k.with = func(obj client.Object, f fields.Fields) client.Object {
		shallow := *obj.(P)
		write(&shallow, f)
		setMetadata(P(&shallow), f.Metadata)
		return P(&shallow)
	}
	return &k
}

func builtInMetadata(m *metav1.ObjectMeta) fields.Metadata {
	return fields.Metadata{Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations, OwnerReferences: m.OwnerReferences, Finalizers: m.Finalizers}
}

func setMetadata(obj client.Object, m fields.Metadata) {
	obj.SetLabels(m.Labels)
	obj.SetAnnotations(m.Annotations)
	obj.SetOwnerReferences(m.OwnerReferences)
	obj.SetFinalizers(m.Finalizers)
}

// builtInOf returns the kind of a typed object that has built-in rules, or nil. It accepts nil pointers.
func builtInOf(obj client.Object) (k *kind, isNil bool) {
	switch typed := obj.(type) {
	case *rbacv1.RoleBinding:
		return roleBindings, typed == nil
	case *rbacv1.ClusterRoleBinding:
		return clusterRoleBindings, typed == nil
	case *rbacv1.Role:
		return roles, typed == nil
	case *rbacv1.ClusterRole:
		return clusterRoles, typed == nil
	case *corev1.ServiceAccount:
		return serviceAccounts, typed == nil
	case *corev1.ConfigMap:
		return configMaps, typed == nil
	case *corev1.Secret:
		return secrets, typed == nil
	}
	return nil, object.IsNil(obj)
}

// kindOf returns the description of obj's kind, which with an error may be nil. With metadataSuffices, a
// PartialObjectMetadata stays one, so that it is read from a metadata cache.
func (cl *cluster) kindOf(obj client.Object, metadataSuffices bool) (*kind, error) {
	k, isNil := builtInOf(obj)
	if isNil {
		return k, fail(ErrInvalid, "it is nil: pass an object")
	}
	if k != nil {
		return k, nil
	}
	gvk, err := object.Kind(obj, cl.client.Scheme())
	if err != nil {
		return nil, fail(ErrInvalid, "%w", err)
	}
	_, partial := obj.(*metav1.PartialObjectMetadata)
	for _, k := range [...]*kind{serviceAccounts, roles, roleBindings, clusterRoles, clusterRoleBindings, configMaps, secrets} {
		if k.gvk == gvk && partial && metadataSuffices {
			return otherKind(gvk, k.namespaced, metadataForm, nil), nil
		} else if k.gvk == gvk {
			return k, nil
		}
	}
	return cl.otherKindOf(obj, gvk)
}
