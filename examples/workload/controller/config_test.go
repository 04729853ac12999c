package controller_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/workload/controller"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func readAll(t *testing.T, pattern string) (objects []*unstructured.Unstructured) {
	t.Helper()
	files, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		more, err := manifest.ReadFile(file)
		require.NoError(t, err)
		objects = append(objects, more...)
	}
	return objects
}

func TestTheKustomizationListsEveryObjectAndTheServerHasAcceptedThem(t *testing.T) {
	f := newFixture(t)
	listed, err := exampletest.Load("../config")
	require.NoError(t, err)
	var shipped []*unstructured.Unstructured
	for _, folder := range []string{"crd", "rbac", "manager"} {
		shipped = append(shipped, readAll(t, "../config/"+folder+"/*")...)
	}
	assert.ElementsMatch(t, shipped, listed)
	for _, obj := range listed {
		assert.True(t, f.exists(t, obj), "%s %s", obj.GetKind(), obj.GetName())
		// Client-side apply keeps the whole object in an annotation.
		text, err := json.Marshal(obj)
		require.NoError(t, err)
		assert.Less(t, len(text), validation.TotalAnnotationSizeLimitB)
	}

	// Pod security admits pods, not Deployments.
	operator := get(f, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "workload-system", Name: controller.Name}})
	assert.NoError(t, admin.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: operator.Namespace, Name: "operator"}, Spec: operator.Spec.Template.Spec,
	}, client.DryRunAll))
}

func TestTheSampleWorks(t *testing.T) {
	f := newFixture(t)
	f.home, f.workload.ObjectMeta = "shop", metav1.ObjectMeta{Namespace: "shop", Name: "store"}
	for _, obj := range readAll(t, "../config/samples/*") {
		require.NoError(t, client.IgnoreAlreadyExists(admin.Create(t.Context(), obj, client.FieldValidation("Strict"))))
	}
	f.start()
	for _, condition := range []string{v1alpha1.Synced, v1alpha1.ServiceAccountsFound, v1alpha1.CredentialsDelivered} {
		f.awaitCondition(condition, asExpected)
	}
	assert.True(t, f.exists(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "billing", Name: "shop.store"}}))
}

func TestTheLongestNamesThatTheCRDAdmitsWork(t *testing.T) {
	f := newFixture(t)
	f.offer(f.accepting())
	f.workload.Name, f.workload.Spec.Components[0].Name = strings.Repeat("w", 63), strings.Repeat("c", 63)
	f.run()
	f.awaitCondition(v1alpha1.Synced, asExpected)
}

func TestTheCRDRefusesAnInvalidWorkloadAndSaysWhy(t *testing.T) {
	f := newFixture(t)
	type workload = v1alpha1.Workload
	type component = v1alpha1.Component
	hostPath := &corev1.HostPathVolumeSource{Path: "/var"}
	for name, tc := range map[string]struct {
		spoil func(w *workload, web *component)
		want  string
	}{
		"long name":     {func(w *workload, _ *component) { w.Name = strings.Repeat("w", 64) }, "at most 63 characters"},
		"dotted name":   {func(w *workload, _ *component) { w.Name = "a.b" }, "no dot"},
		"no components": {func(w *workload, _ *component) { w.Spec.Components = []component{} }, "spec.components in body should have at least 1 items"},
		"nameless pull secret": {
			func(w *workload, _ *component) { w.Spec.ImagePullSecrets = pullSecrets("") }, "a pull secret needs a name",
		},
		"bad annotation key": {
			func(w *workload, _ *component) { w.Spec.ServiceAccountAnnotations = map[string]string{"a b": ""} }, "keys must be annotation keys",
		},
		"secret of another namespace": {
			func(w *workload, _ *component) { w.Spec.Credentials.SecretName = "other/key" }, "spec.credentials.secretName: Invalid value",
		},
		"namespace twice": {
			func(w *workload, _ *component) { w.Spec.Credentials.Namespaces = []string{"a", "a"} }, "spec.credentials.namespaces[1]: Duplicate value",
		},
		"namespace pattern": {
			func(w *workload, _ *component) { w.Spec.Credentials.Namespaces = []string{"*"} }, "spec.credentials.namespaces[0]: Invalid value",
		},
		"path without credentials": {
			func(w *workload, c *component) { w.Spec.Credentials, c.CredentialsPath = nil, "/etc/key" }, "credentialsPath needs spec.credentials",
		},
		"relative path":      {func(_ *workload, c *component) { c.CredentialsPath = "key" }, "credentialsPath: Invalid value"},
		"component twice":    {func(_ *workload, c *component) { c.Name = "jobs" }, "spec.components[1]: Duplicate value"},
		"bad component name": {func(_ *workload, c *component) { c.Name = "Web" }, "spec.components[0].name: Invalid value"},
		"no image":           {func(_ *workload, c *component) { c.Image = "" }, "spec.components[0].image: Invalid value"},
		"negative replicas":  {func(_ *workload, c *component) { c.Replicas = ptr.To[int32](-1) }, "greater than or equal to 0"},
		"bad account name":   {func(_ *workload, c *component) { c.ServiceAccountName = "a/b" }, "serviceAccountName: Invalid value"},
		"managed account supplied": {
			func(w *workload, c *component) { c.ServiceAccountName = v1alpha1.AccountName(w.Name) }, "must not name the managed account",
		},
		"host path": {
			func(_ *workload, c *component) {
				c.ExtraVolumes[0].VolumeSource = corev1.VolumeSource{HostPath: hostPath}
			}, "a volume must be one of",
		},
		"mount without volumes":   {func(_ *workload, c *component) { c.ExtraVolumes = nil }, "must name one of extraVolumes"},
		"mount of another volume": {func(_ *workload, c *component) { c.ExtraVolumeMounts[0].Name = "x" }, "must name one of extraVolumes"},
		"mount path twice": {
			func(_ *workload, c *component) {
				c.ExtraVolumeMounts = append(c.ExtraVolumeMounts, c.ExtraVolumeMounts[0])
			}, "extraVolumeMounts[1]: Duplicate value",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := f.workload.DeepCopy()
			w.Spec.Credentials = &v1alpha1.Credentials{SecretName: "key"}
			mountSettings(&w.Spec.Components[0], "/etc/settings")
			require.NoError(t, admin.Create(t.Context(), w.DeepCopy(), client.DryRunAll))

			tc.spoil(w, &w.Spec.Components[0])
			err := admin.Create(t.Context(), w, client.DryRunAll)
			assert.True(t, apierrors.IsInvalid(err), "%v", err)
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

// The CRD counts only the kinds that it admits, so this one is for the server to refuse in the Deployment.
func TestAHostPathBesideAnAdmittedKindReachesNoPod(t *testing.T) {
	f := newFixture(t)
	mountSettings(&f.workload.Spec.Components[0], "/etc/settings")
	f.workload.Spec.Components[0].ExtraVolumes[0].HostPath = &corev1.HostPathVolumeSource{Path: "/var"}
	f.run()
	f.awaitCondition(v1alpha1.Synced, "Failed")
	assert.False(t, f.exists(t, f.deployment("web")))
}
