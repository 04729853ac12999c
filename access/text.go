package access

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/object"
)

// String returns YAML to paste under "rules:" in a role. A comment before each namespace's rules says where they belong.
func (p Permissions) String() string {
	var text strings.Builder
	for _, namespace := range p.Namespaces() {
		fmt.Fprintf(&text, "# %s\n", where(namespace))
		for _, rule := range p.rules[namespace] {
			lead := "- "
			for _, f := range fieldsOf(rule) {
				fmt.Fprintf(&text, "%s%s: [%s]\n", lead, f.inYAML, joinQuoted(f.values, ", "))
				lead = "  "
			}
		}
	}
	return text.String()
}

// Markers returns a "// +kubebuilder:rbac" line for each rule, from which controller-gen makes the roles.
func (p Permissions) Markers() string {
	var text strings.Builder
	for _, namespace := range p.Namespaces() {
		for _, rule := range p.rules[namespace] {
			var arguments []string
			for _, f := range fieldsOf(rule) {
				arguments = append(arguments, f.inMarker+"="+joinQuoted(f.values, ";"))
			}
			if namespace != "" {
				arguments = append(arguments, "namespace="+quoteIfNeeded(namespace))
			}
			fmt.Fprintf(&text, "// +kubebuilder:rbac:%s\n", strings.Join(arguments, ","))
		}
	}
	return text.String()
}

// summary is p on one line of bounded length, for an error that a user or a condition will show.
func (p Permissions) summary() string {
	const mostRules, mostValues = 5, 8
	list := func(values []string) string {
		if len(values) > mostValues {
			return fmt.Sprintf("%s and %d more", joinQuoted(values[:mostValues], ","), len(values)-mostValues)
		}
		return joinQuoted(values, ",")
	}
	var parts []string
	for _, namespace := range p.Namespaces() {
		for _, rule := range p.rules[namespace] {
			part := list(rule.Verbs) + " on " + list(rule.Resources) + list(rule.NonResourceURLs)
			if len(rule.APIGroups) > 1 || len(rule.APIGroups) == 1 && rule.APIGroups[0] != "" {
				part += " of " + list(rule.APIGroups)
			}
			if len(rule.ResourceNames) > 0 {
				part += " named " + list(rule.ResourceNames)
			}
			if namespace != "" {
				part += " " + where(namespace)
			}
			parts = append(parts, part)
		}
	}
	if more := len(parts) - mostRules; more > 0 {
		parts = append(parts[:mostRules], fmt.Sprintf("and %d more rules", more))
	}
	return strings.Join(parts, "; ")
}

func where(namespace string) string {
	if namespace == "" {
		return "cluster-wide"
	}
	return "in namespace " + object.Quote(namespace)
}

// field is one list of a rule, and what it is called.
type field struct {
	inYAML, inMarker string
	values           []string
}

// fieldsOf returns the lists that are not empty.
func fieldsOf(rule rbacv1.PolicyRule) (set []field) {
	for _, f := range []field{
		{"apiGroups", "groups", rule.APIGroups}, {"resources", "resources", rule.Resources},
		{"resourceNames", "resourceNames", rule.ResourceNames}, {"nonResourceURLs", "urls", rule.NonResourceURLs},
		{"verbs", "verbs", rule.Verbs},
	} {
		if len(f.values) > 0 {
			set = append(set, f)
		}
	}
	return set
}

func joinQuoted(values []string, separator string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quoteIfNeeded(value)
	}
	return strings.Join(quoted, separator)
}

var (
	plainWord = regexp.MustCompile(`^[a-z][a-z0-9./-]*$`)
	// YAML takes these for a boolean or for null.
	reservedWord = regexp.MustCompile(`^(y|yes|n|no|true|false|on|off|null)$`)
)

// quoteIfNeeded serves YAML and markers alike, since both read a Go string literal.
func quoteIfNeeded(value string) string {
	if plainWord.MatchString(value) && !reservedWord.MatchString(value) {
		return value
	}
	return strconv.Quote(value)
}
