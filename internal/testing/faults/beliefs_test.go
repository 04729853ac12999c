package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// place names an object of a run.
type place struct{ kind, name string }

// fact is one entry of one object.
type fact struct {
	place
	entry string
}

const exists = "exists"

// beliefs says of each fact whether it holds. One that is not listed is unknown.
type beliefs map[fact]bool

// settle takes in the effects of a call: as they are if it was acknowledged, and as doubts if it failed.
func (b beliefs) settle(effects beliefs, acknowledged bool) {
	if acknowledged {
		maps.Copy(b, effects)
		return
	}
	for f, holds := range effects {
		if believed, known := b[f]; known && believed != holds {
			delete(b, f)
		}
	}
}

func (b beliefs) places() sets.Set[place] {
	places := sets.New[place]()
	for f := range b {
		places.Insert(f.place)
	}
	return places
}

// breach returns a belief about at that obj, which may be nil, contradicts.
func (b beliefs) breach(at place, obj client.Object) error {
	entries := entriesOf(obj)
	for f, holds := range b {
		if f.place == at && entries.Has(f.entry) != holds {
			return fmt.Errorf("%v: %q should be %v, but it has %q", at, f.entry, holds, sets.List(entries))
		}
	}
	return nil
}

func entriesOf(obj client.Object) sets.Set[string] {
	if obj == nil {
		return nil
	}
	entries := sets.New(exists)
	for key := range obj.GetLabels() {
		if !strings.Contains(key, "rbackit") {
			entries.Insert("label " + key)
		}
	}
	for _, finalizer := range obj.GetFinalizers() {
		entries.Insert("finalizer " + finalizer)
	}
	for _, ref := range obj.GetOwnerReferences() {
		entries.Insert("owner " + ref.Name)
	}
	_, subjects := grantOf(obj)
	for _, s := range subjects {
		entries.Insert("subject " + s.Name)
	}
	switch obj := obj.(type) {
	case *rbacv1.Role:
		for _, rule := range obj.Rules {
			entries.Insert("rule " + rule.Resources[0])
		}
	case *corev1.ServiceAccount:
		for _, ref := range obj.ImagePullSecrets {
			entries.Insert("secret " + ref.Name)
		}
	case *corev1.Secret:
		for key := range obj.Data {
			entries.Insert("data " + key)
		}
	}
	return entries
}

func sortedEntries(obj client.Object) []string { return sets.List(entriesOf(obj)) }

func grantOf(obj client.Object) (role string, subjects []rbacv1.Subject) {
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		return obj.RoleRef.Name, obj.Subjects
	case *rbacv1.ClusterRoleBinding:
		return obj.RoleRef.Name, obj.Subjects
	}
	return "", nil
}

// grantee returns a subject whose name says which role it was meant for.
func grantee(who, role string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, Name: who + "@" + role}
}

// repeated returns a subject that obj has twice, as it would if a write that admission alters were made again.
func repeated(obj client.Object) error {
	_, subjects := grantOf(obj)
	for i, s := range subjects {
		if slices.Contains(subjects[:i], s) {
			return fmt.Errorf("%s grows: it has %s more than once", obj.GetName(), s.Name)
		}
	}
	return nil
}

// unasked returns a grant of obj that nobody asked for: one of a dry run, or one that was meant for another role.
func unasked(obj client.Object) error {
	role, subjects := grantOf(obj)
	for _, s := range subjects {
		if !strings.HasSuffix(s.Name, "@"+role) || strings.HasPrefix(s.Name, "dry") {
			return fmt.Errorf("%s grants %s to %s, which nobody asked for", obj.GetName(), role, s.Name)
		}
	}
	return nil
}
