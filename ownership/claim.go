package ownership

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
)

// Mode is how an owner holds an object.
type Mode int

const (
	// Exclusive is the one owner. The object goes with it.
	Exclusive Mode = iota
	// Shared is one of many owners. The object goes with the last.
	Shared
	// Contributor added entries to somebody else's object, and they go with it. An object that a contributor had to create
	// goes with the last of them, if nothing of others' is left.
	Contributor
)

// String returns the constant's name.
func (m Mode) String() string {
	switch m {
	case Exclusive:
		return string(claim.Exclusive)
	case Shared:
		return string(claim.Shared)
	case Contributor:
		return string(claim.Contributor)
	}
	return fmt.Sprintf("Mode(%d)", int(m))
}

// DefaultScope is the Scope of the claims of an ensure.Set that was given none.
const DefaultScope = "(default)"

// Claim ties an object to an owner.
type Claim struct {
	Owner Ref
	// Manager names the operator, as in ensure.New. Scope names the ensure.Set that prunes the object. The empty Scope is
	// reserved for claims made outside a Set: no Sync prunes them, and they are released when the owner goes.
	Manager, Scope string
	Mode           Mode
}

// Policy reports whether to trust that owner holds dependent. It must not change dependent, and should judge by what
// a forger cannot choose, such as the namespaces of the two.
type Policy func(owner Ref, dependent client.Object) bool

// Set puts c on dependent, in memory, in place of any earlier claim of that manager and owner. It is for objects that
// you write yourself, and does not check others' claims. The dependent needs its final name and, unless it is
// cluster-scoped, its namespace: a claim that names another object is void. Set its ownerReferences first and, unless it is
// of a built-in kind, its apiVersion and kind.
func Set(dependent client.Object, c Claim) error {
	if object.IsNil(dependent) {
		return errors.New("the dependent is nil: pass the object to claim")
	}
	key := keyOf(dependent)
	stored := claim.Claim{
		Manager: c.Manager, Owner: claim.Owner(c.Owner), Scope: c.Scope, Mode: claim.Mode(c.Mode.String()),
		Dependent: dependentOf(dependent), Unreferenced: c.Mode == Exclusive && len(dependent.GetOwnerReferences()) == 0,
	}
	if !stored.Complete() {
		return fmt.Errorf("%s: the claim is incomplete: it needs a manager, a known mode, the owner's kind and name, "+
			"and the dependent's name (generateName does not serve)", object.Name("", key))
	}
	annotation := annotationOf(c.Manager, c.Owner)
	if err := checkReadable(dependent, annotation); err != nil {
		return err
	}
	newLabels, newAnnotations, _ := claim.Stamp(dependent.GetLabels(), dependent.GetAnnotations(), annotation, stored.Encode(), claim.Hash(c.Scope))
	dependent.SetLabels(newLabels)
	dependent.SetAnnotations(newAnnotations)
	return nil
}

// Remove takes the claim of that manager and owner off dependent, in memory. It leaves one that it cannot read.
func Remove(dependent client.Object, manager string, owner Ref) (changed bool) {
	annotation := annotationOf(manager, owner)
	if object.IsNil(dependent) || checkReadable(dependent, annotation) != nil {
		return false
	}
	newLabels, newAnnotations, changed := claim.Unstamp(dependent.GetLabels(), dependent.GetAnnotations(), annotation)
	if changed {
		dependent.SetLabels(newLabels)
		dependent.SetAnnotations(newAnnotations)
	}
	return changed
}

// Claims returns the claims on dependent, in a stable order, without those that were copied from another object. If
// some are damaged or in a newer format it returns the rest, and an error.
func Claims(dependent client.Object) ([]Claim, error) {
	if object.IsNil(dependent) {
		return nil, errors.New("the dependent is nil: pass the object to read")
	}
	var claims []Claim
	var errs []error
	annotations, key := dependent.GetAnnotations(), keyOf(dependent)
	for _, annotation := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(annotation, claim.Prefix) {
			continue
		}
		stored, err := decode(dependent, annotation)
		if err != nil {
			errs = append(errs, unreadable(key, annotation, err))
			continue
		}
		claims = append(claims, claimOf(stored))
	}
	return claims, errors.Join(errs...)
}

// Selector matches the objects that carry the claim label of that manager and owner, in any scope. Labels get copied,
// so check [Claims] before you act on a match.
func Selector(manager string, owner Ref) labels.Selector {
	labelled, err := labels.NewRequirement(annotationOf(manager, owner), selection.Exists, nil)
	if err != nil {
		return labels.Nothing()
	}
	return labels.NewSelector().Add(*labelled)
}

func claimOf(stored claim.Claim) Claim {
	c := Claim{Owner: Ref(stored.Owner), Manager: stored.Manager, Scope: stored.Scope}
	switch stored.Mode {
	case claim.Shared:
		c.Mode = Shared
	case claim.Contributor:
		c.Mode = Contributor
	}
	return c
}

func annotationOf(manager string, owner Ref) string {
	return claim.Prefix + claim.ID(manager, claim.Owner(owner))
}

// keyOf drops the namespace that manifests tend to give cluster-scoped RBAC objects, as the server will.
func keyOf(dependent client.Object) client.ObjectKey {
	switch dependent.(type) {
	case *rbacv1.ClusterRole, *rbacv1.ClusterRoleBinding:
		return client.ObjectKey{Name: dependent.GetName()}
	}
	return client.ObjectKeyFromObject(dependent)
}

// dependentOf leaves the kind empty for a custom resource without TypeMeta, and for an item of a list of metadata.
func dependentOf(obj client.Object) claim.Dependent {
	gvk, _ := object.Kind(obj, scheme.Scheme)
	if gvk.Group == metav1.GroupName {
		gvk = schema.GroupVersionKind{}
	}
	return claim.DependentOf(gvk.GroupKind(), keyOf(obj))
}

// decode reads one claim on obj.
func decode(obj client.Object, annotation string) (claim.Claim, error) {
	dependent := dependentOf(obj)
	stored, err := claim.Decode(annotation, obj.GetAnnotations()[annotation], dependent)
	if err == nil && stored.LooksCopied(dependent, metav1.GetControllerOfNoCopy(obj)) {
		return claim.Claim{}, claim.ErrCopied
	}
	return stored, err
}

func checkReadable(dependent client.Object, annotation string) error {
	if _, ok := dependent.GetAnnotations()[annotation]; !ok {
		return nil
	}
	_, err := decode(dependent, annotation)
	return unreadable(keyOf(dependent), annotation, err)
}

// unreadable words an error of claim.Decode. A copied claim is none.
func unreadable(key client.ObjectKey, annotation string, err error) error {
	if err == nil || errors.Is(err, claim.ErrCopied) {
		return nil
	}
	return fmt.Errorf("%s: the claim %s cannot be read, as %w: upgrade rbackit or remove the annotation", object.Name("", key), annotation, err)
}
