package uses_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	batchv1beta1 "k8s.io/api/batch/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/uses"
)

func describe(references []uses.Reference) []string {
	var lines []string
	for _, r := range references {
		line := object.Name(r.Key.Kind.Value().Kind, r.Key.Object)
		if r.Optional {
			line += " (optional)"
		}
		lines = append(lines, line)
	}
	return lines
}

func kindOf(t *testing.T, obj client.Object, form kinds.Form) *kinds.Kind {
	t.Helper()
	gvk, err := object.Kind(obj, scheme.Scheme)
	require.NoError(t, err)
	return kinds.Other(gvk, true, form, nil)
}

func toUnstructured(t *testing.T, obj client.Object) *unstructured.Unstructured {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(t, err)
	return &unstructured.Unstructured{Object: content}
}

// assertUses checks a typed object, and the same as Unstructured.
func assertUses(t *testing.T, namespace string, obj client.Object, want []string) {
	t.Helper()
	assert.Equal(t, want, describe(uses.Of(kindOf(t, obj, kinds.Typed), namespace, obj)), "typed")
	assert.Equal(t, want, describe(uses.Of(kindOf(t, obj, kinds.Unstructured), namespace, toUnstructured(t, obj))), "Unstructured")
}

func TestABindingUsesItsRoleAndThenItsServiceAccounts(t *testing.T) {
	subjects := []rbacv1.Subject{
		{Kind: "User", Name: "alice"},
		{Kind: "ServiceAccount", Namespace: "b", Name: "far"},
		{Kind: "Group", Name: "system:serviceaccounts:b"},
		{Kind: "User", Name: "system:serviceaccount:c:as-user"},
	}
	for name, tt := range map[string]struct {
		namespace string
		binding   client.Object
		want      []string
	}{
		"a Role, and an account without a namespace": {
			"a", &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "r"}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "near"}}},
			[]string{"Role a/r", "ServiceAccount a/near"},
		},
		"a ClusterRole in a namespace": {
			"a", &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "r"}, Subjects: subjects},
			[]string{"ClusterRole r", "ServiceAccount b/far", "ServiceAccount c/as-user"},
		},
		"a ClusterRoleBinding": {
			"", &rbacv1.ClusterRoleBinding{RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "r"}, Subjects: subjects},
			[]string{"ClusterRole r", "ServiceAccount b/far", "ServiceAccount c/as-user"},
		},
	} {
		t.Run(name, func(t *testing.T) { assertUses(t, tt.namespace, tt.binding, tt.want) })
	}
}

func TestOnlyATokenSecretUsesAServiceAccount(t *testing.T) {
	annotated := metav1.ObjectMeta{Annotations: map[string]string{corev1.ServiceAccountNameKey: "app"}}
	assertUses(t, "a", &corev1.Secret{ObjectMeta: annotated, Type: corev1.SecretTypeServiceAccountToken}, []string{"ServiceAccount a/app"})
	assertUses(t, "a", &corev1.Secret{ObjectMeta: annotated}, nil)
	assertUses(t, "a", &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken}, nil)
}

func TestAPodUsesOneServiceAccount(t *testing.T) {
	for want, spec := range map[string]corev1.PodSpec{
		"default": {},
		"old":     {DeprecatedServiceAccount: "old"},
		"new":     {DeprecatedServiceAccount: "old", ServiceAccountName: "new"},
	} {
		t.Run(want, func(t *testing.T) { assertUses(t, "a", &corev1.Pod{Spec: spec}, []string{"ServiceAccount a/" + want}) })
	}
}

func TestAPodUsesWhatItsSpecNames(t *testing.T) {
	const configMap, secret, optional = "ConfigMap a/x", "Secret a/x", " (optional)"
	tests := map[string][]string{
		`volumes: [{emptyDir: {}}, {csi: {driver: d}}, {configMap: {}}]`:                        nil,
		`volumes: [{configMap: {name: x}}, {configMap: {name: x, optional: true}}]`:             {configMap, configMap + optional},
		`volumes: [{secret: {secretName: x}}, {secret: {secretName: x, optional: true}}]`:       {secret, secret + optional},
		`volumes: [{configMap: {name: x, optional: false}}]`:                                    {configMap},
		`volumes: [{persistentVolumeClaim: {claimName: x}}]`:                                    {"PersistentVolumeClaim a/x"},
		`volumes: [{projected: {sources: [{configMap: {name: x}}, {secret: {name: x}}]}}]`:      {configMap, secret},
		`volumes: [{projected: {sources: [{configMap: {name: x, optional: true}}]}}]`:           {configMap + optional},
		`volumes: [{projected: {sources: [{secret: {name: x, optional: true}}]}}]`:              {secret + optional},
		`volumes: [{azureFile: {secretName: x}}, {csi: {nodePublishSecretRef: {name: x}}}]`:     {secret, secret},
		`imagePullSecrets: [{name: x}, {}]`:                                                     {secret},
		`containers: [{env: [{value: x}, {valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]}]`: nil,
	}
	for _, driver := range []string{"cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"} {
		tests[fmt.Sprintf(`volumes: [{%s: {secretRef: {name: x}}}, {%[1]s: {}}]`, driver)] = []string{secret}
	}
	for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
		for container, used := range map[string]string{
			`env: [{valueFrom: {configMapKeyRef: {name: x, optional: %t}}}]`: configMap,
			`env: [{valueFrom: {secretKeyRef: {name: x, optional: %t}}}]`:    secret,
			`envFrom: [{configMapRef: {name: x, optional: %t}}]`:             configMap,
			`envFrom: [{secretRef: {name: x, optional: %t}}]`:                secret,
		} {
			tests[fmt.Sprintf(list+": [{"+container+"}, {"+container+"}]", false, true)] = []string{used, used + optional}
		}
	}
	for spec, want := range tests {
		t.Run(spec, func(t *testing.T) {
			var pod corev1.Pod
			require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
			assertUses(t, "a", &pod, append([]string{"ServiceAccount a/default"}, want...))
		})
	}
}

func TestEveryBuiltInKindWithAPodTemplateUsesWhatThePodDoes(t *testing.T) {
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: "app", ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}}}
	job := batchv1.JobSpec{Template: template}
	for _, obj := range []client.Object{
		&corev1.PodTemplate{Template: template},
		&corev1.ReplicationController{Spec: corev1.ReplicationControllerSpec{Template: &template}},
		&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: template}},
		&appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Template: template}},
		&appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: template}},
		&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: template}},
		&batchv1.Job{Spec: job},
		&batchv1.CronJob{Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: job}}},
		&batchv1beta1.CronJob{Spec: batchv1beta1.CronJobSpec{JobTemplate: batchv1beta1.JobTemplateSpec{Spec: job}}},
	} {
		t.Run(fmt.Sprintf("%T", obj), func(t *testing.T) { assertUses(t, "a", obj, []string{"ServiceAccount a/app", "Secret a/pull"}) })
	}
	assertUses(t, "a", &corev1.ReplicationController{}, []string{"ServiceAccount a/default"})
}

func TestAMalformedFieldHidesNoOtherReference(t *testing.T) {
	type fields = map[string]any
	mounted := fields{"configMap": fields{"name": "x"}}
	for name, spec := range map[string]fields{
		"a number for a name":      {"serviceAccountName": 7, "volumes": []any{mounted}},
		"a mapping for a list":     {"containers": fields{"name": "app"}, "volumes": []any{mounted}},
		"items that are no maps":   {"volumes": []any{"text", nil, 7, []any{}, mounted}},
		"a text for optional":      {"volumes": []any{fields{"configMap": fields{"name": "x", "optional": "yes"}}}},
		"a quantity that is none":  {"volumes": []any{fields{"emptyDir": fields{"sizeLimit": "much"}}, mounted}},
		"a value that is not JSON": {"containers": func() {}, "volumes": []any{mounted}},
		"Go's own maps and slices": {"volumes": []fields{{"configMap": map[string]string{"name": "x"}}}},
		"a typed value":            {"volumes": []any{fields{"configMap": corev1.LocalObjectReference{Name: "x"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			got := uses.Of(kindOf(t, &corev1.Pod{}, kinds.Unstructured), "a", &unstructured.Unstructured{Object: fields{"spec": spec}})
			assert.Equal(t, []string{"ServiceAccount a/default", "ConfigMap a/x"}, describe(got))
		})
	}

	binding := &unstructured.Unstructured{Object: fields{
		"roleRef":  fields{"kind": "Role", "name": "r"},
		"subjects": []any{7, fields{"kind": "ServiceAccount", "name": false}, fields{"kind": "ServiceAccount", "name": "app"}},
	}}
	assert.Equal(t, []string{"Role a/r", "ServiceAccount a/app"}, describe(uses.Of(kinds.RoleBinding, "a", binding)))
}

func TestMetadataAndNilUseNothing(t *testing.T) {
	for _, obj := range []client.Object{&appsv1.Deployment{}, &rbacv1.RoleBinding{}, &corev1.Secret{}} {
		k := kindOf(t, obj, kinds.MetadataOnly)
		assert.True(t, uses.RefersByContent(k), "%T", obj)
		assert.Empty(t, uses.Of(k, "a", &metav1.PartialObjectMetadata{}), "%T", obj)
		assert.Empty(t, uses.Of(k, "a", nil), "%T", obj)
	}
	assert.Empty(t, uses.Of(kinds.Secret, "a", (*corev1.Secret)(nil)))
}

func TestOtherKindsUseNothingEvenIfTheyLookLikeAWorkload(t *testing.T) {
	custom := kinds.Other(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Deployment"}, true, kinds.Unstructured, nil)
	for _, k := range []*kinds.Kind{custom, kinds.ConfigMap, kinds.ServiceAccount, kinds.Role} {
		assert.False(t, uses.RefersByContent(k), k.GVK)
		assert.Empty(t, uses.Of(k, "a", toUnstructured(t, &appsv1.Deployment{})), k.GVK)
	}
}

func TestTheKeyOfANamespaceIsThatOfItsMember(t *testing.T) {
	assert.Equal(t, kindOf(t, &corev1.Namespace{}, kinds.Typed).KeyOf(client.ObjectKey{Name: "a"}), uses.Namespace("a"))
}
