package faults_test

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

const (
	volumeClaim = "PersistentVolumeClaim"
	// excess is the rule that AtMost allows only at times.
	excess = "excess"
)

// estate is what a steward wants.
type estate struct {
	assets [8]asset
	// retains gives the Set Retain as a default.
	retains bool
	// generous has AtMost allow the excess.
	generous bool
	// unnamed adds a member that cannot be identified.
	unnamed bool
	// revision is in a label of each object with data.
	revision int
}

// theNote indexes the one asset with data that can be made again, so that only Retain keeps it.
const theNote = 0

// asset is one member of an estate. A binding follows its role.
type asset struct {
	at     place
	wanted bool
	// generated says that it has InitialData.
	generated, disposable bool
	// keys are a role's rules, or a binding's subjects.
	keys  []string
	quirk quirk
}

func estateKinds() []client.Object {
	return []client.Object{&corev1.Secret{}, &corev1.PersistentVolumeClaim{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}}
}

// newEstate gives each member a name of its own, so that an object of any other kind can have the same.
func newEstate(owner string) estate {
	return estate{assets: [...]asset{
		theNote: {at: place{"Secret", owner + "-note"}},
		{at: place{"Secret", owner + "-password"}, generated: true},
		{at: place{"Secret", owner + "-password" + afar}, generated: true},
		{at: place{volumeClaim, owner + "-volume"}},
		{at: place{"Role", owner + "-role"}},
		{at: place{"RoleBinding", owner + "-binding"}},
		{at: place{"Role", owner + "-role" + afar}},
		{at: place{"RoleBinding", owner + "-binding" + afar}},
	}}
}

func (a asset) grants() bool { return a.at.kind == "Role" || a.at.kind == "RoleBinding" }

// irreplaceable reports whether rbackit could not make the object again, so that it is retained by default.
func (a asset) irreplaceable() bool { return a.generated || a.at.kind == volumeClaim }

func (a asset) isAtHome() bool { return !strings.HasSuffix(a.at.name, afar) }

// rolePlace returns the place of a binding's role, or of the role itself.
func (a asset) rolePlace() place {
	return place{"Role", strings.Replace(a.at.name, "-binding", "-role", 1)}
}

func (e *estate) roleOf(a asset) asset {
	return e.assets[slices.IndexFunc(e.assets[:], func(other asset) bool { return other.at == a.rolePlace() })]
}

func (s *steward) editedEstate(isNew bool) estate {
	e := s.estate
	for i := range e.assets {
		a := &e.assets[i]
		if isNew || s.chance(2) {
			*a = s.editedAsset(*a)
		}
		if a.at.kind == "RoleBinding" && !e.roleOf(*a).wanted { // AtMost could never tell what it grants
			a.wanted = false
		}
	}
	e.retains = e.retains != s.chance(3)
	if e.retains && !s.estate.retains && s.chance(2) { // then only a write of its own can store the choice
		e.assets[theNote].wanted, e.assets[theNote].quirk = true, kept
	}
	e.generous = e.generous != s.chance(3)
	e.unnamed = s.chance(10)
	if s.chance(4) {
		e.revision++
	}
	return e
}

func (s *steward) editedAsset(a asset) asset {
	a.wanted, a.disposable, a.quirk, a.keys = !s.chance(4), a.irreplaceable() && s.chance(2), plain, nil
	// A binding that waited for a role that is not there would look like one that has met a fault.
	if s.chance(3) && a.at.kind != "Role" {
		a.quirk = []quirk{invalid, kept}[s.random.IntN(2)]
	}
	if a.grants() {
		a.keys = slices.DeleteFunc([]string{"k0", "k1"}, func(string) bool { return s.chance(3) })
	}
	if a.at.kind == "Role" && s.chance(3) {
		a.keys = append(a.keys, excess)
	}
	return a
}

// ceiling returns the rules for AtMost.
func (s *steward) ceiling() []rbacv1.PolicyRule {
	keys := []string{"k0", "k1"}
	if s.estate.generous {
		keys = append(keys, excess)
	}
	return s.filled(place{"Role", s.name}, "", keys...).(*rbacv1.Role).Rules
}

func (s *steward) setOf(rbac *ensure.Ensurer, owner client.Object) *ensure.Set {
	set := rbac.For(owner, only(s.estate.retains, ensure.Retain()))
	if s.estate.unnamed {
		set.Add(s.blank(place{"Secret", ""}))
	}
	for _, a := range s.estate.assets {
		switch {
		case !a.wanted:
		case a.quirk == kept:
			set.Keep(s.blank(a.at))
		default:
			set.Add(s.desired(a), only(a.generated, ensure.InitialData(generatedKeys()[0])), only(a.disposable, ensure.Disposable()))
		}
	}
	return set
}

func (s *steward) desired(a asset) client.Object {
	obj := s.object(a)
	if !a.grants() {
		setLabel(obj, fmt.Sprint("revision-", s.estate.revision), "1")
	}
	if secret, ok := obj.(*corev1.Secret); ok {
		secret.Data = map[string][]byte{certificate: []byte("value")}
		if a.generated {
			secret.Data[generatedKeys()[0]] = fmt.Append(nil, s.random.Uint64())
		}
	}
	if a.quirk == invalid {
		invalidate(obj)
	}
	return obj
}

// object returns the least that the server takes at the place of a, with its keys.
func (s *steward) object(a asset) client.Object {
	obj := s.filled(a.at, a.rolePlace().name, a.keys...)
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		obj.RoleRef.Kind = "Role"
	case *corev1.PersistentVolumeClaim:
		obj.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		obj.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	}
	return obj
}
