package faults_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ownership"
)

// What others put beside a keeper's members: an older release its leftovers, and strangers objects that look like those.

const stranger = "-stranger-"

func isKeepers(obj client.Object) bool { return strings.HasPrefix(obj.GetName(), keeperPrefix) }

func isStrangers(obj client.Object) bool { return strings.Contains(obj.GetName(), stranger) }

func (k *keeper) meddle() {
	if k.chance(2) {
		k.addSubject()
	}
	if k.mayControl() && k.chance(4) {
		k.plantLeftover()
	}
	if k.mayControl() && k.chance(4) {
		k.plantStranger()
	}
}

func (k *keeper) mayControl() bool {
	return k.owner.GetNamespace() == k.keepersNamespace && !k.finalizing()
}

func (k *keeper) reference(controller bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: k.owner.GetName(), UID: k.owner.GetUID(), Controller: &controller}
}

// addSubject adds one that must stay for as long as the binding does, under whichever name the operator holds it.
func (k *keeper) addSubject() {
	at := k.ring[theGrant].at
	before, ok := k.stored[at].(*rbacv1.RoleBinding)
	if !ok {
		return
	}
	binding, subject := before.DeepCopy(), withGroup(grantee("admin", "view"))
	binding.Subjects = toggled(binding.Subjects, subject, true)
	if k.admin.Update(k.ctx, binding) == nil {
		k.marks[binding.UID] = beliefs{{at, "subject " + subject.Name}: true}
	}
}

// plantPassword gives some new owners a Secret from before rbackit, whose value must survive its adoption.
func (k *keeper) plantPassword() {
	if !k.mayControl() || !k.chance(3) {
		return
	}
	at := k.ring[thePassword].at
	secret := k.blank(at).(*corev1.Secret)
	secret.Data = map[string][]byte{certificate: []byte("old"), generatedKeys()[0]: []byte("old")}
	secret.OwnerReferences = []metav1.OwnerReference{k.reference(true)}
	k.stored[at] = k.plant(at, secret)
}

func (k *keeper) plantLeftover() {
	k.planted++
	at := place{"Secret", fmt.Sprint(k.name, "-leftover-", k.planted)}
	secret := k.blank(at)
	secret.SetOwnerReferences([]metav1.OwnerReference{k.reference(true)})
	k.plant(at, secret)
	k.leftovers = append(k.leftovers, at)
}

// plantStranger makes an object that misses one condition of AdoptControlled. Its reference to a Namespace keeps the
// garbage collector away, so only rbackit could delete it.
func (k *keeper) plantStranger() {
	k.planted++
	at := place{"Secret", fmt.Sprint(k.name, stranger, k.planted)}
	obj, ours, theirs := k.blank(at), k.reference(true), k.foreignOwner
	switch k.random.IntN(3) {
	case 0: // somebody else is its controller
		ours.Controller, theirs.Controller = nil, ptr.To(true)
	case 1: // its kind is managed, but not adopted
		at.kind = "RoleBinding"
		obj = k.binding(at, "view")
	default: // another operator holds it for the same owner
		owner := ownership.Ref{Kind: "ConfigMap", Namespace: k.owner.GetNamespace(), Name: k.owner.GetName(), UID: k.owner.GetUID()}
		k.report(ownership.Set(obj, ownership.Claim{Manager: "another", Owner: owner, Mode: ownership.Exclusive}))
	}
	obj.SetOwnerReferences([]metav1.OwnerReference{ours, theirs})
	if stored := k.plant(at, obj); stored != nil {
		k.lasting[at] = stored.GetUID()
	}
}

// plant creates obj, and returns it as it is stored.
func (k *keeper) plant(at place, obj client.Object) client.Object {
	k.persist(func() error { return client.IgnoreAlreadyExists(k.admin.Create(k.ctx, obj)) })
	if obj.GetUID() == "" { // the reply was lost in a restart
		return k.read(at)
	}
	return obj
}
