package faults_test

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// spec is what a tenant wants: the members of its Set, and the options that its operator's release gives them.
type spec struct {
	// members has one of each kind: a Role, a RoleBinding, a Service, and the ClusterRoleBinding that all tenants share.
	members [4]member
	release release
}

// Indexes into spec.members.
const (
	theRole = iota
	theBinding
	theService
	theSharedBinding
)

// member is one object of a spec.
type member struct {
	at     place
	wanted bool
	keys   []string
	// role is the name in a binding's roleRef.
	role  string
	quirk quirk
}

// quirk is what is unusual about a member.
type quirk string

const (
	plain       quirk = ""
	invalid     quirk = "invalid"     // it has a subject, rule or label that no server would take
	twice       quirk = "twice"       // it is added twice, identically
	conflicting quirk = "conflicting" // it is added twice, with different labels
	kept        quirk = "kept"        // it is given to Keep
	banned      quirk = "banned"      // it has a subject that admission denies
	capitalised quirk = "capitalised" // it has a subject that admission lower-cases
	stripped    quirk = "stripped"    // it has a label that admission removes
	unclaimed   quirk = "unclaimed"   // it has a label for which admission removes all labels from a new object
)

// release holds the options that an upgrade of the operator changes.
type release struct{ exact, shared, anchored, recreate, additive bool }

// sound reports whether the member itself gives no cause to fail.
func (m member) sound() bool { return !m.wanted || m.quirk == plain || m.quirk == twice }

// untouchable reports whether Sync must leave the object as it is, stale subjects and all.
func (m member) untouchable() bool { return m.wanted && (m.quirk == conflicting || m.quirk == kept) }

// shares reports whether some member is Shared, which is a reason for the owner's finalizer all by itself.
func (s spec) shares() bool { return s.members[theSharedBinding].wanted || s.release.shared }

// edited returns the tenant's spec with some members changed, and now and then with another release.
func (t *tenant) edited() spec {
	s := t.spec
	for i, oneIn := range [...]int{theRole: 3, theBinding: 1, theService: 5, theSharedBinding: 4} {
		if t.chance(oneIn) {
			s.members[i] = t.randomMember(i)
		}
	}
	if t.chance(6) {
		s.release = release{exact: t.chance(3), shared: t.chance(5), anchored: t.chance(2), recreate: t.chance(2), additive: t.chance(3)}
	}
	return s
}

func (t *tenant) randomMember(i int) member {
	m := member{at: t.spec.members[i].at, wanted: !t.chance(8), role: t.spec.members[i].role}
	for key := range 3 {
		if t.chance(2) {
			m.keys = append(m.keys, fmt.Sprint(t.name, "-", key))
		}
	}
	quirks, oneIn := []quirk{invalid, twice, conflicting, kept}, 6
	if i == theBinding || i == theSharedBinding {
		quirks, oneIn = append(quirks, invalid, banned, capitalised, capitalised, stripped), 2
	}
	if i == theBinding {
		quirks = append(quirks, unclaimed) // on the shared one it would fail the others in its batch, and rightly
	}
	if t.chance(oneIn) {
		m.quirk = quirks[t.random.IntN(len(quirks))]
	}
	switch {
	case i == theBinding && t.chance(8):
		m.role = []string{"view", m.at.name}[t.random.IntN(2)]
	case i == theSharedBinding:
		m.wanted, m.role = t.chance(2), "view"
		if t.chance(10) {
			m.role = "edit"
		}
	}
	return m
}

// forDryRun returns the spec with entries that must never be stored.
func (s spec) forDryRun() spec {
	for i, m := range s.members {
		s.members[i].keys = append(slices.Clone(m.keys), "dry")
	}
	return s
}

func (t *tenant) desired(m member) client.Object {
	keys := slices.Clone(m.keys)
	switch m.quirk {
	case banned:
		keys = append(keys, t.name+"-"+string(banned))
	case capitalised:
		keys = append(keys, t.name+"-"+strings.ToUpper(string(capitalised)))
	}
	obj := t.filled(m.at, m.role, keys...)
	if binding, ok := obj.(*rbacv1.RoleBinding); ok && m.role == m.at.name {
		binding.RoleRef.Kind = "Role"
	}
	switch m.quirk {
	case stripped, unclaimed:
		setLabel(obj, string(m.quirk), "true")
	case invalid:
		invalidate(obj)
	}
	return obj
}

func invalidate(obj client.Object) {
	typo := rbacv1.Subject{Kind: "Usr", Name: "typo"}
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		obj.Subjects = append(obj.Subjects, typo)
	case *rbacv1.ClusterRoleBinding:
		obj.Subjects = append(obj.Subjects, typo)
	case *rbacv1.Role:
		obj.Rules = append(obj.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"verbless"}})
	default:
		setLabel(obj, "not a key", "true")
	}
}

// setOf builds the Set of a spec. Services are managed by a derived Ensurer only, and Finalize must cover them all the same.
func (t *tenant) setOf(s spec, rbac *ensure.Ensurer, owner client.Object) *ensure.Set {
	set := rbac.With(ensure.Manages(&corev1.Service{})).For(owner,
		only(s.release.anchored, ensure.Anchor(t.anchor)),
		only(s.release.recreate, ensure.Recreate()),
		only(s.release.additive, ensure.AdditiveRules()))
	options := [...]ensure.Option{
		theBinding:       only(s.release.exact, ensure.Exact()),
		theService:       ensure.MergeWith(mergeCarelessly),
		theSharedBinding: ensure.Shared(),
	}
	if s.release.shared {
		options[theBinding] = ensure.Shared()
	}
	for i, m := range s.members {
		switch obj := t.desired(m); {
		case !m.wanted:
		case m.quirk == kept:
			set.Keep(obj)
		case m.quirk == twice:
			set.Add(obj, options[i]).Add(obj, options[i])
		case m.quirk == conflicting:
			set.Add(obj, options[i])
			setLabel(obj, "second", "true")
			set.Add(obj, options[i])
		default:
			set.Add(obj, options[i])
		}
	}
	return set
}

// mergeCarelessly assigns whole fields, and one map twice, as such functions do in the wild.
func mergeCarelessly(live, desired *corev1.Service) error {
	live.Labels = desired.Labels
	live.Spec.Selector = desired.Labels
	live.OwnerReferences = desired.OwnerReferences
	return nil
}
