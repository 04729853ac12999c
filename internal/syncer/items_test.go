package syncer

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// This file is the vocabulary of the tables. An object named "x" is in the owner's namespace, and "far/x" is in another.

const home = "home"

// item is an object of a scenario: a member, or what an earlier Sync has stored. Each method returns a changed copy.
type item struct {
	kind    *kinds.Kind
	obj     client.Object
	options Options

	// Of a member.
	intent    Intent
	fault     fault
	duplicate *item

	// Of a stored object. The zero values are for one that the owner holds, and that a cache lists.
	owner     string
	ownerUID  types.UID
	isForeign bool
	listing   listing
}

type items []item

// fault is what package ensure has found wrong with a member.
type fault uint8

const (
	// notUnderstood has no Desired, as with an option that is for whole Sets.
	notUnderstood fault = iota + 1
	// misplaced has its Desired, as in a namespace where the owner may not write.
	misplaced
)

// listing is what the inventory shows of a stored object.
type listing uint8

const (
	listsWhole listing = iota
	listsMetadata
	listsKey
	listsNothing
)

func newItem(k *kinds.Kind, name string, obj client.Object) item {
	namespace, name, isElsewhere := strings.Cut(name, "/")
	if !isElsewhere {
		namespace, name = home, namespace
	}
	obj.SetName(name)
	if k.Namespaced {
		obj.SetNamespace(namespace)
	}
	return item{kind: k, obj: obj, options: Options{Foreign: plan.Refuse, Disposable: k.HoldsOthers()}}
}

func (i item) key() kinds.Key { return i.kind.KeyOf(client.ObjectKeyFromObject(i.obj)) }

func account(name string) item {
	return newItem(kinds.ServiceAccount, name, &corev1.ServiceAccount{})
}

func rulesOf(verbs []string) []rbacv1.PolicyRule {
	if len(verbs) == 0 {
		verbs = []string{"get"}
	}
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: verbs}}
}

// role grants "get", unless it is given verbs.
func role(name string, verbs ...string) item {
	return newItem(kinds.Role, name, &rbacv1.Role{Rules: rulesOf(verbs)})
}

func clusterRole(name string, verbs ...string) item {
	return newItem(kinds.ClusterRole, name, &rbacv1.ClusterRole{Rules: rulesOf(verbs)})
}

// subjectsOf takes the names of users, and "sa:x" for a ServiceAccount.
func subjectsOf(names []string) (subjects []rbacv1.Subject) {
	for _, name := range names {
		if account, ok := strings.CutPrefix(name, "sa:"); ok {
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: account})
		} else {
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: name})
		}
	}
	return subjects
}

// binding takes the name of a Role, or "cluster:x" for a ClusterRole.
func binding(name, role string, subjects ...string) item {
	ref := rbacv1.RoleRef{Kind: "Role", Name: role}
	if name, ok := strings.CutPrefix(role, "cluster:"); ok {
		ref = rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	}
	return newItem(kinds.RoleBinding, name, &rbacv1.RoleBinding{RoleRef: ref, Subjects: subjectsOf(subjects)})
}

func clusterBinding(name, role string, subjects ...string) item {
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role}
	return newItem(kinds.ClusterRoleBinding, name, &rbacv1.ClusterRoleBinding{RoleRef: ref, Subjects: subjectsOf(subjects)})
}

func configMap(name string, keys ...string) item {
	data := map[string]string{}
	for _, key := range keys {
		data[key] = "value"
	}
	return newItem(kinds.ConfigMap, name, &corev1.ConfigMap{Data: data})
}

func secret(name string) item { return newItem(kinds.Secret, name, &corev1.Secret{}) }

func token(name, account string) item {
	meta := metav1.ObjectMeta{Annotations: map[string]string{corev1.ServiceAccountNameKey: account}}
	return newItem(kinds.Secret, name, &corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeServiceAccountToken})
}

func coreKind(kind string, namespaced bool) *kinds.Kind {
	return kinds.Other(corev1.SchemeGroupVersion.WithKind(kind), namespaced, kinds.Typed, scheme.Scheme)
}

func namespace(name string) item {
	return newItem(coreKind("Namespace", false), name, &corev1.Namespace{})
}

func volumeClaim(name string) item {
	return newItem(coreKind("PersistentVolumeClaim", true), name, &corev1.PersistentVolumeClaim{})
}

func service(name string) item { return newItem(coreKind("Service", true), name, &corev1.Service{}) }

// pod takes what it uses: "sa:x", "config:x", "secret:x", "claim:x", or "optional:x" for a ConfigMap that it can do without.
func pod(name string, uses ...string) item {
	p := &corev1.Pod{}
	for _, used := range uses {
		var source corev1.VolumeSource
		switch kind, name, _ := strings.Cut(used, ":"); kind {
		case "sa":
			p.Spec.ServiceAccountName = name
			continue
		case "secret":
			source.Secret = &corev1.SecretVolumeSource{SecretName: name}
		case "claim":
			source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		default:
			reference := corev1.LocalObjectReference{Name: name}
			source.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: reference, Optional: ptr.To(kind == "optional")}
		}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: used, VolumeSource: source})
	}
	return newItem(coreKind("Pod", true), name, p)
}

func unstructuredItem(gvk schema.GroupVersionKind, namespaced bool, name string) item {
	k := kinds.Other(gvk, namespaced, kinds.Unstructured, nil)
	return newItem(k, name, k.New())
}

// crd defines a namespaced kind of the group x.io. Its name is like "widgets.x.io".
func crd(kind string) item {
	i := unstructuredItem(kinds.CRD.Value().WithVersion("v1"), false, strings.ToLower(kind)+"s.x.io")
	i.obj.(*unstructured.Unstructured).Object["spec"] = map[string]any{
		"group": "x.io", "scope": "Namespaced", "names": map[string]any{"kind": kind}, "versions": []any{map[string]any{"name": "v1", "served": true}},
	}
	return i
}

func widget(name string) item {
	return unstructuredItem(schema.GroupVersionKind{Group: "x.io", Version: "v1", Kind: "Widget"}, true, name)
}

// What an object has.

func (i item) with(change func(client.Object)) item {
	i.obj = object.Copy(i.obj)
	change(i.obj)
	return i
}

// edited differs from the stored one in a label.
func (i item) edited() item {
	return i.with(func(obj client.Object) { obj.SetLabels(map[string]string{"edited": "true"}) })
}

// invalid fails the writer's validation, before the object is read.
func (i item) invalid() item {
	return i.with(func(obj client.Object) { obj.SetLabels(map[string]string{"not a key": ""}) })
}

func (i item) withFinalizer() item {
	return i.with(func(obj client.Object) { obj.SetFinalizers([]string{"x.io/hold"}) })
}

func (i item) withOtherReference() item {
	return i.with(func(obj client.Object) {
		obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "other", UID: "other"}})
	})
}

func (i item) terminating() item {
	return i.withFinalizer().with(func(obj client.Object) { obj.SetDeletionTimestamp(ptr.To(metav1.Unix(1, 0))) })
}

func (i item) established() item {
	return i.with(func(obj client.Object) {
		conditions := []any{map[string]any{"type": "Established", "status": "True"}}
		obj.(*unstructured.Unstructured).Object["status"] = map[string]any{"conditions": conditions}
	})
}

// unmapped is of a kind that discovery lacks.
func (i item) unmapped() item {
	k := *i.kind
	k.Unmapped, i.kind = true, &k
	return i
}

// How a member is given.

func (i item) kept() item          { i.intent = Keep; return i }
func (i item) notUnderstood() item { i.fault = notUnderstood; return i }
func (i item) misplaced() item     { i.fault = misplaced; return i }

// contradictedBy is in the Set twice, and the two differ.
func (i item) contradictedBy(duplicate item) item { i.duplicate = &duplicate; return i }

func (i item) retained() item         { i.options.Retain, i.options.Disposable = true, false; return i }
func (i item) shared() item           { i.options.Shared = true; return i }
func (i item) exact() item            { i.options.Exact = true; return i }
func (i item) recreating() item       { i.options.Recreate = true; return i }
func (i item) metadataOnly() item     { i.options.MetadataOnly = true; return i }
func (i item) withoutFinalizer() item { i.options.WithoutFinalizer = true; return i }
func (i item) skipping() item         { i.options.Foreign = plan.Skip; return i }
func (i item) contributing() item     { i.options.Foreign = plan.Contribute; return i }
func (i item) adopting() item         { i.options.Foreign = plan.Adopt; return i }

// How an object is stored.

// foreign has no claim.
func (i item) foreign() item { i.isForeign = true; return i }

// controlled has no claim, but the owner's reference, as from before the operator made claims.
func (i item) controlled() item {
	return i.foreign().with(func(obj client.Object) {
		obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "x.io/v1", Kind: "Backup", Name: "owner", UID: "uid-of-owner", Controller: ptr.To(true)}})
	})
}

// of is another owner's. A Set succeeds the one named "former".
func (i item) of(owner string) item { i.owner = owner; return i }

// unproven has a claim with another UID than the owner's: it is restored, forged, or that of the owner's successor.
func (i item) unproven() item { i.ownerUID = "another-uid"; return i }

func (i item) listedAsMetadata() item { i.listing = listsMetadata; return i }
func (i item) listedByKey() item      { i.listing = listsKey; return i }
func (i item) unlisted() item         { i.listing = listsNothing; return i }

// and returns the items with more.
func (all items) and(more ...item) items { return slices.Concat(all, more) }

// nameOfKey is how transcripts name an object.
func nameOfKey(key kinds.Key) string {
	kind := key.Kind.Value().Kind
	if key.Kind == kinds.CRD {
		kind = "CRD"
	}
	if namespace := key.Object.Namespace; namespace != "" && namespace != home {
		return kind + " " + namespace + "/" + key.Object.Name
	}
	return kind + " " + key.Object.Name
}
