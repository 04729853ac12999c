package fields

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/lookup"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
)

type changes []Change

// Diff lists what turns before into after, in a stable order.
func Diff(before, after *Fields) []Change {
	var c changes
	if !sameRole(before.RoleRef, after.RoleRef) {
		c.whole("roleRef", roleName(after.RoleRef), before.RoleRef != nil, after.RoleRef != nil)
	}
	in := subject.In(after.Namespace)
	diffList(&c, before.Subjects, after.Subjects, in.Absent, func(s rbacv1.Subject) Change {
		return Change{Field: "subject", Key: in.ID(s).String(), Entry: after.SubjectEntry(s)}
	})
	if !sameAggregation(before.Aggregation, after.Aggregation) {
		c.whole("aggregationRule", "", before.Aggregation != nil, after.Aggregation != nil)
	}
	diffList(&c, before.Rules, after.Rules, absent[rbacv1.PolicyRule, lookup.RuleText], func(r rbacv1.PolicyRule) Change {
		return Change{Field: "rule", Key: describeRule(r)}
	})
	c.serviceAccount(before, after)
	c.data(before, after)
	c.metadata(&before.Metadata, &after.Metadata)
	return c
}

func (c *changes) serviceAccount(before, after *Fields) {
	diffList(c, before.Secrets, after.Secrets, absent[corev1.ObjectReference, lookup.SecretName], func(r corev1.ObjectReference) Change {
		return entryChange("secret", record.Secret, r.Name)
	})
	type pullSecret = corev1.LocalObjectReference
	diffList(c, before.PullSecrets, after.PullSecrets, absent[pullSecret, lookup.Equal[pullSecret]], func(r pullSecret) Change {
		return entryChange("imagePullSecret", record.PullSecret, r.Name)
	})
	c.flag("automountServiceAccountToken", before.Automount, after.Automount)
}

func (c *changes) data(before, after *Fields) {
	diffMap(c, "data", record.Data, before.Text, after.Text, equal)
	diffMap(c, "binaryData", record.Data, before.Binary, after.Binary, bytes.Equal)
	diffMap(c, "data", record.Data, before.SecretData, after.SecretData, bytes.Equal)
	if secretType(before) != secretType(after) {
		c.whole("type", string(secretType(after)), before.SecretType != "", true)
	}
	c.flag("immutable", before.Immutable, after.Immutable)
}

func (c *changes) metadata(before, after *Metadata) {
	diffMap(c, "label", record.Label, before.Labels, after.Labels, equal)
	diffMap(c, "annotation", record.Annotation, before.Annotations, after.Annotations, equal)
	for _, key := range [...]string{claim.RetainedAnnotation, claim.DigestKeyAnnotation} {
		if was, is := has(before.Annotations, key), has(after.Annotations, key); was != is {
			c.whole("annotation", key, was, is)
		}
	}
	byName := func(refs []metav1.OwnerReference) map[string]metav1.OwnerReference {
		named := make(map[string]metav1.OwnerReference, len(refs))
		for _, ref := range refs {
			named[ref.Kind+" "+ref.Name] = ref
		}
		return named
	}
	diffMap(c, "ownerReference", 0, byName(before.OwnerReferences), byName(after.OwnerReferences), deepEqual)
	diffList(c, before.Finalizers, after.Finalizers, absent[string, lookup.Equal[string]], func(name string) Change {
		return Change{Field: "finalizer", Key: name}
	})

	// A claim is three keys and a record one, all with unreadable names: report each as one thing.
	for _, own := range [...]struct{ field, prefix string }{{"claim", claim.Prefix}, {"record", record.Prefix}} {
		actions := map[string]Action{}
		note := func(key string, action Action) {
			if strings.HasPrefix(key, own.prefix) {
				actions[key] = action
			}
		}
		walkMap(before.Labels, after.Labels, equal, func(key string, _ Action) { note(key, Updated) })
		walkMap(before.Annotations, after.Annotations, equal, note)
		for _, key := range slices.Sorted(maps.Keys(actions)) {
			*c = append(*c, Change{Field: own.field, Action: actions[key], annotation: key})
		}
	}
}

func (c *changes) flag(field string, before, after *bool) {
	if !deepEqual(before, after) {
		c.whole(field, "", before != nil, after != nil)
	}
}

func (c *changes) whole(field, key string, was, is bool) {
	action := Updated
	if !was {
		action = Added
	} else if !is {
		action = Removed
	}
	*c = append(*c, Change{Field: field, Key: key, Action: action})
}

func entryChange(field string, recorded record.Field, key string) Change {
	change := Change{Field: field, Key: key}
	if recorded != 0 {
		change.Entry = record.Entry{Field: recorded, Key: key}
	}
	return change
}

func absent[T any, I lookup.Identity[T]](have, want []T) []T {
	var id I
	return lookup.Absent(have, want, id)
}

func diffList[T any](c *changes, before, after []T, absent func(have, want []T) []T, describe func(T) Change) {
	note := func(items []T, action Action) {
		for _, item := range items {
			change := describe(item)
			change.Action = action
			*c = append(*c, change)
		}
	}
	note(absent(before, after), Added)
	note(absent(after, before), Removed)
}

func diffMap[V any](c *changes, field string, recorded record.Field, before, after map[string]V, same func(a, b V) bool) {
	walkMap(before, after, same, func(key string, action Action) {
		if !Reserved(key) {
			change := entryChange(field, recorded, key)
			change.Action = action
			*c = append(*c, change)
		}
	})
}

// walkMap visits the keys that differ, in sorted order.
func walkMap[V any](before, after map[string]V, same func(a, b V) bool, visit func(key string, action Action)) {
	actions := map[string]Action{}
	for key, is := range after {
		if was, ok := before[key]; !ok {
			actions[key] = Added
		} else if !same(was, is) {
			actions[key] = Updated
		}
	}
	for key := range before {
		if !has(after, key) {
			actions[key] = Removed
		}
	}
	for _, key := range slices.Sorted(maps.Keys(actions)) {
		visit(key, actions[key])
	}
}

func equal(a, b string) bool { return a == b }

func deepEqual[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func roleName(ref *rbacv1.RoleRef) string {
	if ref == nil {
		return ""
	}
	return ref.Kind + "/" + ref.Name
}

// describeRule returns a text such as "get,list deployments.apps named web".
func describeRule(rule rbacv1.PolicyRule) string {
	targets := slices.Clone(rule.NonResourceURLs)
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			targets = append(targets, strings.TrimSuffix(resource+"."+group, "."))
		}
	}
	text := strings.Join(rule.Verbs, ",") + " " + strings.Join(targets, ",")
	if len(rule.ResourceNames) > 0 {
		text += " named " + strings.Join(rule.ResourceNames, ",")
	}
	return text
}

// ImmutableDiff says why the server would refuse to turn before into after. It is empty if no immutable field differs.
func ImmutableDiff(before, after *Fields) string {
	switch {
	case !sameRole(before.RoleRef, after.RoleRef):
		return fmt.Sprintf("roleRef is %s, want %s, and cannot be changed", roleName(before.RoleRef), roleName(after.RoleRef))
	case secretType(before) != secretType(after):
		return fmt.Sprintf("type is %s, want %s, and cannot be changed", secretType(before), secretType(after))
	case before.IsImmutable():
		var c changes
		if c.data(before, after); len(c) > 0 {
			return fmt.Sprintf("it is immutable, and %s differs", strings.TrimSpace(c[0].Field+" "+c[0].Key))
		}
	}
	return ""
}
