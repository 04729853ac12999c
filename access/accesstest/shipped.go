package accesstest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/subject"
)

// Shipped returns what these YAML or JSON files grant a ServiceAccount: the rules of the roles that they bind to it, or to
// a group that it is in. A Role or RoleBinding without a namespace is taken to be in the account's. An aggregated ClusterRole
// has the rules of the roles in the files that it selects.
//
// It ends the test if a file cannot be read, if a role of the account is not in the files, or if nothing binds the account.
// Render kustomize's and Helm's sources first.
func Shipped(t testing.TB, account client.ObjectKey, files ...string) access.Permissions {
	t.Helper()
	granted, err := shipped(account, files)
	if err != nil {
		t.Fatal(err)
	}
	return granted
}

// AssertLeastPrivilege fails the test, and returns false, unless shipped and needed permit the same. It prints the rules
// that are missing, and those that are surplus.
func AssertLeastPrivilege(t testing.TB, shipped, needed access.Permissions) bool {
	t.Helper()
	missing, surplus := needed.Beyond(shipped), shipped.Beyond(needed)
	if !missing.Empty() {
		t.Errorf("The shipped roles lack these rules: add them.\n%s", missing)
	}
	if !surplus.Empty() {
		t.Errorf("The shipped roles have these rules, which are not needed: remove them, or test the code that uses them.\n%s", surplus)
	}
	return missing.Empty() && surplus.Empty()
}

// installation is the roles and bindings of some files.
type installation map[kinds.Key]client.Object

func shipped(account client.ObjectKey, files []string) (access.Permissions, error) {
	if account.Namespace == "" || account.Name == "" {
		return access.Permissions{}, fmt.Errorf("the ServiceAccount %q lacks a namespace or a name: pass both", account)
	}
	installed := installation{}
	for _, file := range files {
		if err := installed.read(file, account.Namespace); err != nil {
			return access.Permissions{}, err
		}
	}
	var parts []access.Permissions
	var failures []error
	for key, obj := range installed {
		k, _ := kinds.BuiltInOf(obj)
		if f := k.Read(obj); k.IsBinding() && binds(f.Subjects, key.Object.Namespace, account) {
			rules, err := installed.rulesOf(kinds.RoleOf(f.RoleRef, key.Object.Namespace), sets.New[kinds.Key]())
			if err != nil {
				failures = append(failures, errs.About(k.GVK.Kind, key.Object, err))
			}
			if k.Namespaced { // URLs are in no namespace, so a RoleBinding grants none
				rules = slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return len(rule.NonResourceURLs) > 0 })
			}
			parts = append(parts, access.In(key.Object.Namespace, rules...))
		}
	}
	if len(parts) == 0 {
		return access.Permissions{}, fmt.Errorf("nothing in %q binds the ServiceAccount %s: pass the files with its bindings, and its name as they have it", files, account)
	}
	return access.Permissions{}.With(parts...), errors.Join(failures...)
}

func (installed installation) read(file, defaultNamespace string) error {
	objects, err := manifest.ReadFile(file)
	if err != nil {
		return err
	}
	for _, u := range objects {
		i := slices.IndexFunc(kinds.AllBuiltIn(), func(k *kinds.Kind) bool { return k.GVK == u.GroupVersionKind() && (k.IsRole() || k.IsBinding()) })
		if i < 0 {
			continue
		}
		k, key := kinds.AllBuiltIn()[i], client.ObjectKey{Name: u.GetName()}
		if k.Namespaced {
			key.Namespace = cmp.Or(u.GetNamespace(), defaultNamespace)
		}
		obj, err := k.Normalise(u)
		if err == nil {
			obj.SetNamespace(key.Namespace)
			err = installed.add(k, key, obj)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, errs.About(k.GVK.Kind, key, err))
		}
	}
	return nil
}

func (installed installation) add(k *kinds.Kind, key client.ObjectKey, obj client.Object) error {
	f := k.Read(obj)
	if err := cmp.Or(k.CheckKey(key), f.CheckRules(), f.Validate()); err != nil {
		return err
	}
	if earlier := installed[k.KeyOf(key)]; earlier != nil && !equality.Semantic.DeepEqual(earlier, obj) {
		return errors.New("it is there twice, and the two differ: keep one")
	}
	installed[k.KeyOf(key)] = obj
	return nil
}

func binds(subjects []rbacv1.Subject, namespace string, account client.ObjectKey) bool {
	groups := []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace}
	return slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
		isAccount := subject.In(namespace).ID(s) == subject.ID{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}
		return isAccount || s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name)
	})
}

// rulesOf returns a new list. seen holds the roles whose rules have been counted, since aggregation may go in a circle.
func (installed installation) rulesOf(role kinds.Key, seen sets.Set[kinds.Key]) (rules []rbacv1.PolicyRule, _ error) {
	k := kinds.KindOfRole(role)
	if installed[role] == nil {
		return nil, fmt.Errorf("%s is not in the files, so its rules are unknown: pass a file that has it too", object.Name(k.GVK.Kind, role.Object))
	}
	seen.Insert(role)
	f := k.Read(installed[role])
	if f.Aggregation == nil {
		return slices.Clone(f.Rules), nil
	}
	for _, term := range f.Aggregation.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&term)
		if err != nil {
			return nil, err
		}
		for key, source := range installed {
			if key.Kind != kinds.ClusterRole.ID || seen.Has(key) || !selector.Matches(labels.Set(source.GetLabels())) {
				continue
			}
			more, err := installed.rulesOf(key, seen)
			if err != nil {
				return nil, err
			}
			rules = append(rules, more...)
		}
	}
	return rules, nil
}
