package fields

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// CheckRules refuses rules that a comparison would mistake for others, so it must run before one. It is cheap.
func (f *Fields) CheckRules() error {
	if f.Aggregation != nil {
		return nil
	}
	for i := range f.Rules {
		var fault string
		switch rule := &f.Rules[i]; {
		case rule.ResourceNames != nil && len(rule.ResourceNames) == 0:
			fault = "has an empty resourceNames, which would grant every object: build the rule with merge.NamedRule"
		case len(rule.Verbs) == 0:
			fault = "has no verbs: add one, or drop the rule"
		case len(rule.NonResourceURLs) == 0:
			if len(rule.APIGroups) == 0 || len(rule.Resources) == 0 {
				fault = `lacks apiGroups or resources: give both (the core group is "")`
			}
		case f.Namespace != "":
			fault = "has nonResourceURLs: move it to a ClusterRole"
		case len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0:
			fault = "mixes nonResourceURLs with resources: split it in two"
		}
		if fault != "" {
			return fmt.Errorf("rules[%d] %s", i, fault)
		}
	}
	return nil
}

// Validate refuses what the server would, so that one caller cannot spoil a shared write, and text that JSON would
// alter, which would never compare equal. No error holds a value of an annotation or of data.
func (f *Fields) Validate() error {
	return cmp.Or(
		checkMap("label", f.Labels, validation.IsQualifiedName, validation.IsValidLabelValue),
		checkMap("annotation", f.Annotations, annotationKey, text),
		checkMap("data key", f.Text, validation.IsConfigMapKey, text),
		checkMap("binaryData key", f.Binary, f.binaryKey, nil),
		checkMap("data key", f.SecretData, validation.IsConfigMapKey, nil),
		f.checkRoleRef(),
		CheckSubjects(f.Subjects, f.Namespace),
		f.checkRuleText(),
	)
}

// CheckSubjects refuses subjects that a binding in namespace, or a ClusterRoleBinding if that is empty, cannot hold.
func CheckSubjects(subjects []rbacv1.Subject, namespace string) error {
	for i, s := range subjects {
		var fault string
		switch account := s.Kind == rbacv1.ServiceAccountKind; {
		case !account && s.Kind != rbacv1.UserKind && s.Kind != rbacv1.GroupKind:
			fault = "is of an unknown kind: use ServiceAccount, User or Group"
		case s.Name == "":
			fault = "has no name: set one"
		case !utf8.ValidString(s.Name) || !utf8.ValidString(s.Namespace):
			fault = "is not valid UTF-8: correct it"
		case s.APIGroup != "" && (account || s.APIGroup != rbacv1.GroupName):
			fault = fmt.Sprintf("has the wrong apiGroup %q: leave it empty", s.APIGroup)
		case account && s.Namespace == "" && namespace == "":
			fault = "has no namespace, which a ClusterRoleBinding requires: set the ServiceAccount's"
		case account && len(validation.IsDNS1123Subdomain(s.Name)) > 0:
			fault = "cannot be a ServiceAccount's name: use lower-case letters, digits, '-' and '.'"
		}
		if fault != "" {
			return fmt.Errorf("subjects[%d] (kind %q, name %q) %s", i, s.Kind, s.Name, fault)
		}
	}
	return nil
}

func (f *Fields) checkRoleRef() error {
	switch ref := f.RoleRef; {
	case ref == nil:
	case ref.Kind == "Role" && f.Namespace == "":
		return errors.New("roleRef.kind is Role, which only a RoleBinding can name: use ClusterRole")
	case ref.Kind != "Role" && ref.Kind != "ClusterRole":
		return fmt.Errorf("roleRef.kind is %q: use Role or ClusterRole", ref.Kind)
	case ref.APIGroup != "" && ref.APIGroup != rbacv1.GroupName:
		return fmt.Errorf("roleRef.apiGroup is %q: use %s, or leave it empty", ref.APIGroup, rbacv1.GroupName)
	case ref.Name == "" || len(PathSegment(ref.Name)) > 0:
		return fmt.Errorf("roleRef.name %q cannot be a role's name: correct it", ref.Name)
	}
	return nil
}

func (f *Fields) checkRuleText() error {
	for i, rule := range f.Rules {
		words := slices.Concat(rule.Verbs, rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs)
		if slices.ContainsFunc(words, func(word string) bool { return !utf8.ValidString(word) }) {
			return fmt.Errorf("rules[%d] is not valid UTF-8: correct it", i)
		}
	}
	return nil
}

// PathSegment lists what is wrong with a name that need only fit in a URL, as those of roles and bindings.
func PathSegment(name string) []string {
	return append(rest.IsValidPathSegmentName(name), text(name)...)
}

func checkMap[V any](what string, m map[string]V, checkKey func(string) []string, checkValue func(V) []string) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if faults := checkKey(key); len(faults) > 0 {
			return fmt.Errorf("%s %q is invalid (%s): rename it", what, key, strings.Join(faults, "; "))
		}
		if checkValue == nil {
			continue
		}
		if faults := checkValue(m[key]); len(faults) > 0 {
			return fmt.Errorf("%s %q has an invalid value (%s): correct it", what, key, strings.Join(faults, "; "))
		}
	}
	return nil
}

func annotationKey(key string) []string { return validation.IsQualifiedName(strings.ToLower(key)) }

func (f *Fields) binaryKey(key string) []string {
	if has(f.Text, key) {
		return []string{"it is in data too"}
	}
	return validation.IsConfigMapKey(key)
}

func text(value string) []string {
	if !utf8.ValidString(value) {
		return []string{"must be valid UTF-8"}
	}
	return nil
}

// CheckSize refuses annotations and data beyond the server's limits.
func (f *Fields) CheckSize() error {
	if apivalidation.ValidateAnnotationsSize(f.Annotations) != nil {
		return fmt.Errorf("its annotations, claims and records included, would exceed %d KiB: shorten them, "+
			"or give the object one owner and add and remove subjects without ensure.PruneStale", apivalidation.TotalAnnotationSizeLimitB/1024)
	}
	if size := sizeOf(f.Text) + sizeOf(f.Binary) + sizeOf(f.SecretData); size > corev1.MaxSecretSize {
		return fmt.Errorf("its data would take %d bytes, and the limit is %d: split it over several objects", size, corev1.MaxSecretSize)
	}
	return nil
}

func sizeOf[V string | []byte](m map[string]V) (size int) {
	for _, value := range m {
		size += len(value)
	}
	return size
}
