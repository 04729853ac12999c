// Package uses says which other objects an object refers to, so that a Sync can write it after them, and prune them after it.
// It makes no request.
package uses

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/subject"
)

// Reference names an object that another one uses.
type Reference struct {
	Key kinds.Key
	// Optional is set if the reference says that a pod may start without the object.
	Optional bool
}

// Of returns what the content of obj, of kind k and in namespace, refers to:
//   - for a binding, its role, which is always first, and its ServiceAccounts;
//   - for a token Secret, its ServiceAccount;
//   - for a Pod, or a built-in kind with a pod template, its ServiceAccount, and the ConfigMaps, Secrets and volume claims
//     of its volumes, env, envFrom and pull secrets.
//
// An object that is named twice is returned twice, since only one of the references may be optional. The Namespace and the CRD
// of obj are not returned: see [Namespace] and [DefinitionOf].
//
// obj is typed or Unstructured. A malformed field is passed over, and a PartialObjectMetadata refers to nothing.
func Of(k *kinds.Kind, namespace string, obj client.Object) []Reference {
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial || !RefersByContent(k) || object.IsNil(obj) {
		return nil
	}
	found := references{namespace: namespace}
	switch k.ID {
	case kinds.RoleBinding.ID, kinds.ClusterRoleBinding.ID:
		found.addBinding(bindingOf(obj))
	case kinds.Secret.ID:
		found.add(kinds.ServiceAccount.ID, tokenAccountOf(obj), false)
	default:
		found.addPod(podSpecOf(k, obj))
	}
	return found.list
}

// DataOf returns the references of obj to ConfigMaps and Secrets that its containers can read. Pull secrets and the credentials of
// volumes are not among them. obj must be of a kind that [RunsPods].
func DataOf(k *kinds.Kind, namespace string, obj client.Object) []Data {
	found := references{namespace: namespace, wantsData: true}
	found.addData(podSpecOf(k, obj))
	return found.data
}

// Data is a reference to a ConfigMap or a Secret.
type Data struct {
	Object kinds.Key
	// Keys are those that are read. None stand for all.
	Keys []string
}

// RefersByContent reports whether [Of] can return anything for objects of kind k, in whichever form.
func RefersByContent(k *kinds.Kind) bool {
	switch k.ID {
	case kinds.RoleBinding.ID, kinds.ClusterRoleBinding.ID, kinds.Secret.ID:
		return true
	}
	return RunsPods(k)
}

// RunsPods reports whether k is Pod, or a built-in kind with a pod template.
func RunsPods(k *kinds.Kind) bool { return kinds.PodSpecPath(k.GVK.GroupKind()) != "" }

// Namespace returns the key of the Namespace of that name.
func Namespace(name string) kinds.Key {
	return kinds.Key{Kind: kinds.Namespace, Object: client.ObjectKey{Name: name}}
}

// references collects what one object refers to.
type references struct {
	namespace string
	list      []Reference
	// data is collected too if wantsData.
	data      []Data
	wantsData bool
}

// read notes a ConfigMap or a Secret of which containers read these keys, or all if there are none.
func (r *references) read(kind kinds.ID, name string, optional *bool, keys ...corev1.KeyToPath) {
	r.add(kind, name, ptr.Deref(optional, false))
	if !r.wantsData {
		return
	}
	data := Data{Object: kinds.Key{Kind: kind, Object: client.ObjectKey{Namespace: r.namespace, Name: name}}}
	for _, key := range keys {
		data.Keys = append(data.Keys, key.Key)
	}
	r.data = append(r.data, data)
}

// add notes an object in the referrer's own namespace, unless its name is unset.
func (r *references) add(kind kinds.ID, name string, optional bool) {
	if name == "" {
		return
	}
	key := kinds.Key{Kind: kind, Object: client.ObjectKey{Namespace: r.namespace, Name: name}}
	r.list = append(r.list, Reference{Key: key, Optional: optional})
}

func (r *references) addBinding(role rbacv1.RoleRef, subjects []rbacv1.Subject) {
	r.list = make([]Reference, 0, 1+len(subjects))
	r.list = append(r.list, Reference{Key: kinds.RoleOf(&role, r.namespace)})
	for _, s := range subjects {
		id := subject.In(r.namespace).ID(s)
		if id.Kind == rbacv1.ServiceAccountKind && id.Name != "" {
			account := client.ObjectKey{Namespace: id.Namespace, Name: id.Name}
			r.list = append(r.list, Reference{Key: kinds.ServiceAccount.KeyOf(account)})
		}
	}
}

func bindingOf(obj client.Object) (rbacv1.RoleRef, []rbacv1.Subject) {
	switch binding := obj.(type) {
	case *rbacv1.RoleBinding:
		return binding.RoleRef, binding.Subjects
	case *rbacv1.ClusterRoleBinding:
		return binding.RoleRef, binding.Subjects
	}
	content := contentOf(obj)
	return readRoleRef(content.child("roleRef")), readList(content, "subjects", readSubject)
}

// tokenAccountOf returns the name of the ServiceAccount whose token a Secret holds, or "" for a Secret of another type.
func tokenAccountOf(obj client.Object) string {
	if secret, ok := obj.(*corev1.Secret); ok {
		if secret.Type != corev1.SecretTypeServiceAccountToken {
			return ""
		}
		return secret.Annotations[corev1.ServiceAccountNameKey]
	}
	content := contentOf(obj)
	if content.text("type") != string(corev1.SecretTypeServiceAccountToken) {
		return ""
	}
	return content.at("metadata.annotations").text(corev1.ServiceAccountNameKey)
}
