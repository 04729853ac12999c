package faults_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// administrator edits everybody's objects by hand. What it adds must stay for as long as that very object does.
type administrator struct {
	*run
	random  *rand.Rand
	targets []place
	beliefs map[types.UID]beliefs
}

func (m *administrator) step() {
	at, who, add := m.targets[m.random.IntN(len(m.targets))], fmt.Sprint("admin-", m.random.IntN(2)), m.random.IntN(3) > 0
	obj := m.check(at)
	if obj == nil {
		return
	}
	before := entriesOf(obj)
	if add {
		setLabel(obj, who, "1")
	} else {
		setLabel(obj, who, "")
	}
	// In front, so that an index that was read before is wrong afterwards.
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		obj.Subjects = toggled(obj.Subjects, withGroup(grantee(who, obj.RoleRef.Name)), add)
	case *rbacv1.ClusterRoleBinding:
		obj.Subjects = toggled(obj.Subjects, withGroup(grantee(who, obj.RoleRef.Name)), add)
	case *corev1.ServiceAccount:
		obj.ImagePullSecrets = toggled(obj.ImagePullSecrets, corev1.LocalObjectReference{Name: who}, add)
	}

	effects, after := beliefs{}, entriesOf(obj)
	for entry := range before.SymmetricDifference(after) {
		// Exact may take subjects and pull secrets from an object that one actor has for itself.
		isCommon := at == adminsAccount() || at == sharedBinding() || slices.Contains(commonBindings(), at)
		if entry == "label "+who || isCommon {
			effects[fact{at, entry}] = add
		}
	}
	uid := obj.GetUID()
	if m.beliefs[uid] == nil {
		m.beliefs[uid] = beliefs{}
	}
	m.beliefs[uid].settle(effects, m.admin.Update(m.ctx, obj) == nil && obj.GetUID() == uid)
}

func (m *administrator) check(at place) client.Object {
	obj := m.read(at)
	if obj != nil {
		if err := m.beliefs[obj.GetUID()].breach(at, obj); err != nil {
			m.violate(fmt.Errorf("something foreign was touched: %w", err))
		}
	} else if at == adminsAccount() || slices.Contains(commonBindings(), at) {
		m.violate(fmt.Errorf("%v was deleted", at))
	}
	return obj
}

// vandalise deletes some of the actors' objects, and empties the bindings that they have in common.
func (m *administrator) vandalise() {
	for _, at := range m.targets {
		if at.kind == "ClusterRoleBinding" || slices.Contains(commonBindings(), at) {
			_ = m.admin.Patch(m.ctx, m.blank(at), client.RawPatch(types.MergePatchType, []byte(`{"subjects":null}`)))
		} else if at != adminsAccount() && m.random.IntN(3) == 0 {
			_ = m.admin.Delete(m.ctx, m.blank(at))
		}
	}
}

func withGroup(s rbacv1.Subject) rbacv1.Subject {
	s.APIGroup = rbacv1.GroupName
	return s
}

func toggled[T comparable](list []T, item T, present bool) []T {
	if list = slices.DeleteFunc(list, func(have T) bool { return have == item }); present {
		return slices.Insert(list, 0, item)
	}
	return list
}
