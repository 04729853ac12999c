package plan_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

type strs = map[string]string

// slot is the place of the object ns/x. It carries out Decisions as the writer would.
type slot struct {
	*testing.T
	kind *kinds.Kind
	// live is nil while there is no such object.
	live client.Object
}

// emptySlot is for an object of the kind of sample.
func emptySlot(t *testing.T, sample client.Object) *slot {
	k, _ := kinds.BuiltInOf(sample)
	if k == nil {
		k = kinds.Other(corev1.SchemeGroupVersion.WithKind("Service"), true, kinds.Typed, scheme.Scheme)
	}
	return &slot{T: t, kind: k}
}

// slotWith has an object that somebody else has made.
func slotWith(t *testing.T, live client.Object) *slot {
	s := emptySlot(t, live)
	s.live = object.Copy(live)
	return s
}

// do also checks that the plan has left the stored object, which may be a cache's, as it was.
func (s *slot) do(request plan.Request) plan.Decision {
	s.Helper()
	var before client.Object
	if s.live != nil {
		before = object.Copy(s.live)
	}
	d := plan.Decide(request, s.live)
	require.Equal(s, before, s.live)
	switch d.Op {
	case plan.Write, plan.Recreate:
		s.live = object.Copy(d.Next)
	case plan.Delete:
		s.live = nil
	}
	return d
}

func (s *slot) target(by plan.Target) plan.Target {
	by.Kind, by.Key = s.kind, client.ObjectKey{Namespace: "ns", Name: "x"}
	return by
}

func (s *slot) ensure(by plan.Target, desired client.Object, opts ...option) plan.Decision {
	s.Helper()
	request := &plan.Ensure{Target: s.target(by), Desired: desired, Ownership: plan.Ownership{Foreign: plan.Refuse}}
	request.Prune.Stale = by.Holder != nil && by.Holder.InSet()
	for _, opt := range opts {
		if opt != nil {
			opt(request)
		}
	}
	return s.do(request)
}

func (s *slot) release(by plan.Target) plan.Decision {
	s.Helper()
	return s.do(&plan.Release{Target: s.target(by)})
}

// expect checks a Decision that succeeds.
func (s *slot) expect(op plan.Op, d plan.Decision) {
	s.Helper()
	require.NoError(s, d.Err)
	require.Equal(s, op, d.Op)
}

// expectError checks a Decision that fails with class, and writes nothing.
func (s *slot) expectError(class error, d plan.Decision) {
	s.Helper()
	require.ErrorIs(s, d.Err, class)
	require.Equal(s, plan.None, d.Op)
}

// rewrite replaces text in the annotations whose keys have prefix.
func (s *slot) rewrite(prefix string, replace func(string) string) {
	annotations := s.live.GetAnnotations()
	for key, text := range annotations {
		if strings.HasPrefix(key, prefix) {
			annotations[key] = replace(text)
		}
	}
}

func replacing(from, to string) func(string) string {
	return func(text string) string { return strings.Replace(text, from, to, 1) }
}

// age makes the claims what a release wrote that did not name the dependent's kind.
func (s *slot) age() {
	newer := regexp.MustCompile(`("mode":"\w+",)(?:"group":"[^"]*",)?"kind":"\w+",`)
	s.rewrite(claim.Prefix, func(text string) string { return newer.ReplaceAllString(text, "$1") })
}

func (s *slot) referencedBy() (names []string) {
	for _, ref := range s.live.GetOwnerReferences() {
		names = append(names, ref.Name)
	}
	return names
}

// member is a Set of the owner ns/name.
func member(name string) plan.Target { return memberOf("operator", ownerRef("ns", name), "default") }

// single is a call of the owner ns/name outside a Set.
func single(name string) plan.Target { return memberOf("operator", ownerRef("ns", name), "") }

func ownerRef(namespace, name string) ownership.Ref {
	return ownership.Ref{Kind: "Backup", Namespace: namespace, Name: name, UID: types.UID("uid-of-" + name)}
}

func memberOf(manager string, owner ownership.Ref, scope string) plan.Target {
	h := plan.NewHolder(manager, owner, "")
	h.Version, h.Scope, h.ScopeHash = "v1", scope, claim.Hash(scope)
	return plan.Target{Holder: h, RecordKey: h.RecordKey}
}

func ownerless(manager string) plan.Target {
	return plan.Target{RecordKey: record.Prefix + claim.ID(manager, claim.Owner{})}
}

type option func(*plan.Ensure)

func shared(r *plan.Ensure)        { r.Ownership.Shared, r.Prune.Stale = true, true }
func contributing(r *plan.Ensure)  { r.Ownership.Foreign = plan.Contribute }
func retaining(r *plan.Ensure)     { r.Ownership.Retain = true }
func exact(r *plan.Ensure)         { r.Prune.Exact = true }
func recreating(r *plan.Ensure)    { r.Recreate = true }
func additiveRules(r *plan.Ensure) { r.AdditiveRules = true }

func anchored(r *plan.Ensure) {
	r.Ownership.Anchor = &metav1.OwnerReference{APIVersion: "v1", Kind: "Config", Name: "anchor", UID: "uid-of-anchor"}
}

func initialData(keys ...string) option { return func(r *plan.Ensure) { r.InitialData = keys } }

func named() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: "x"} }

func account() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: named()}
}

// role takes rules such as "get,list pods".
func role(rules ...string) *rbacv1.Role {
	r := &rbacv1.Role{ObjectMeta: named()}
	for _, rule := range rules {
		verbs, resource, _ := strings.Cut(rule, " ")
		r.Rules = append(r.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: strings.Split(verbs, ",")})
	}
	return r
}

func users(names ...string) (subjects []rbacv1.Subject) {
	for _, name := range names {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: name})
	}
	return subjects
}

func binding(clusterRole string, names ...string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, Subjects: users(names...)}
}

func bytesOf(data strs) map[string][]byte {
	raw := map[string][]byte{}
	for key, value := range data {
		raw[key] = []byte(value)
	}
	return raw
}

func secret(data strs) client.Object    { return &corev1.Secret{ObjectMeta: named(), Data: bytesOf(data)} }
func configMap(data strs) client.Object { return &corev1.ConfigMap{ObjectMeta: named(), Data: data} }

func binaryConfigMap(data strs) client.Object {
	return &corev1.ConfigMap{ObjectMeta: named(), BinaryData: bytesOf(data)}
}

func labelled(obj client.Object, labels strs) client.Object {
	obj.SetLabels(labels)
	return obj
}

func sealed(obj client.Object) client.Object {
	immutable := true
	obj.(*corev1.Secret).Immutable = &immutable
	return obj
}

// places are the maps of an object that a record covers. Each function returns an object with just these entries.
func places() map[string]func(strs) client.Object {
	return map[string]func(strs) client.Object{
		"labels": func(entries strs) client.Object { return labelled(secret(nil), entries) },
		"annotations": func(entries strs) client.Object {
			obj := secret(nil)
			obj.SetAnnotations(entries)
			return obj
		},
		"a ConfigMap's data": configMap,
		"a Secret's data":    secret,
	}
}

// entries returns the labels, annotations and data of the object in one map, without rbackit's own.
func (s *slot) entries() strs {
	f, all := s.kind.Read(s.live), strs{}
	for _, text := range []strs{f.Labels, f.Annotations, f.Text} {
		maps.Copy(all, text)
	}
	for _, raw := range []map[string][]byte{f.Binary, f.SecretData} {
		for key, value := range raw {
			all[key] = string(value)
		}
	}
	maps.DeleteFunc(all, func(key, _ string) bool { return fields.Reserved(key) })
	return all
}

// names returns the keys of entries and the names of subjects, sorted.
func (s *slot) names() []string {
	names := slices.Collect(maps.Keys(s.entries()))
	for _, subject := range s.kind.Read(s.live).Subjects {
		names = append(names, subject.Name)
	}
	slices.Sort(names)
	return names
}
