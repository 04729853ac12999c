package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/manifest"
)

func documents(texts ...string) string { return strings.Join(texts, "\n---\n") }

// crdText defines a kind in the version v1. more is further fields of the spec.
func crdText(group, kind, plural, scope, more string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s},
  spec: {group: %[1]s, names: {kind: %[2]s, plural: %[3]s}, scope: %[4]s,
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}], %[5]s}}`, group, kind, plural, scope, more)
}

func TestNamespacesAndCRDsGoFirstAndADryRunNamesWhatWaitsForThem(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(operatorSample)
	require.NoError(t, err)
	name := newNamespace(t) + "-reports" // of the Namespace, and in that of the group
	text := strings.ReplaceAll(string(data), "reports", name)
	elsewhere := fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Report, metadata: {name: daily}}", name)

	got := demoOnUsersCluster(t, documents(text, elsewhere), "-f", "-", "--dry-run")
	assert.Zero(t, got.code)
	assertLines(t, got.stdout,
		`Deployment \S+ created \(dry run\): not checked by the server, since its Namespace is new`,
		`Report default/daily created \(dry run\): not checked by the server, since its CRD is new`,
		`could not check 3 objects`)
	assert.NotContains(t, got.stderr, "will stay")
	var namespace corev1.Namespace
	err = admin(t).Get(t.Context(), client.ObjectKey{Name: name}, &namespace)
	require.True(t, apierrors.IsNotFound(err), "got %v", err)

	got = demoOnUsersCluster(t, text, "-f", "-")
	assert.Zero(t, got.code)
	assertLines(t, got.stdout, `CustomResourceDefinition \S+ created`, `Namespace \S+ created`, `Report \S+/weekly created`,
		`Deployment \S+ created`, `Second pass: 4 objects, 0 with changes, 0 failed, 0 requests\.`)
	assert.Contains(t, got.stderr, "The objects will stay there, and workloads will run.")
	require.NoError(t, admin(t).Get(t.Context(), client.ObjectKey{Name: name}, &namespace))
	assert.Equal(t, "analysts", namespace.Labels["team"])

	got = demoOnUsersCluster(t, strings.ReplaceAll(text, "pages:", "sheets:"), "-f", "-", "--dry-run")
	assert.Zero(t, got.code, "the stored schema would refuse the new field")
	assertLines(t, got.stdout, `Report \S+ skipped \(dry run\): not checked by the server, since its CRD would change`, `Deployment \S+ unchanged`)
}

func TestScopeAndIdentityGoByGroupAndKindButNotByVersion(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	group := namespace + ".example.com"

	got := demoOnUsersCluster(t, documents(
		"{apiVersion: "+group+"/v1, kind: Role, metadata: {name: "+namespace+", namespace: ignored}}",
		"{apiVersion: "+group+"/v1, kind: Role, metadata: {name: "+namespace+"}}",
		"{apiVersion: "+group+"/v1, kind: ConfigMap, metadata: {name: same}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: same}}",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+namespace+"}, handler: a}",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+namespace+", namespace: ignored}, handler: a}",
		crdText(group, "Role", "roles", "Cluster", ""), crdText(group, "ConfigMap", "maps", "Namespaced", ""),
	), "-f", "-", "-n", namespace)

	assert.Zero(t, got.code)
	assertLines(t, got.stdout, `Role `+namespace+` created`, `ConfigMap `+namespace+`/same created`, `RuntimeClass `+namespace+` created`,
		`Second pass: 6 objects, 0 with changes, 0 failed, 0 requests\.`)

	got = demoOnUsersCluster(t, documents(
		"{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}}",
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}}",
	), "-f", "-")
	assert.Contains(t, got.stderr, "HorizontalPodAutoscaler default/a is given twice")
}

func TestWhatIsNotServedOrWouldCallOutIsSkippedWithTheReason(t *testing.T) {
	t.Parallel()
	// With one version nothing is ever converted, so the server has no reason to call this address.
	hook := httptest.NewTLSServer(http.NotFoundHandler())
	defer hook.Close()
	conversion := "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: '" + hook.URL + "'}}}"
	group := newNamespace(t) + ".example.com"
	installed, err := manifest.Parse("the CRD", []byte(crdText(group, "Stored", "stored", "Cluster", conversion)))
	require.NoError(t, err)
	require.NoError(t, admin(t).Create(t.Context(), installed[0]))
	s := &stage{admin: admin(t)}
	require.NoError(t, s.awaitCRD(t.Context(), installed[0].GetName(), definedKind(installed[0]).WithVersion("v1")))
	named := func(apiVersion, kind string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}}", apiVersion, kind)
	}

	got := demoOnUsersCluster(t, documents(
		named("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
		named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
		named("apiregistration.k8s.io/v1", "APIService"),
		crdText(group, "Hooked", "hooked", "Cluster", conversion), named(group+"/v1", "Hooked"),
		named(group+"/v1", "Stored"),
		named("absent.example.com/v1", "Widget"),
		named("policy/v1beta1", "PodDisruptionBudget"),
		named("authentication.k8s.io/v1", "TokenReview"),
		crdText(group, "Plain", "plain", "Cluster", ""), named(group+"/v2", "Plain"),
	), "-f", "-", "--dry-run")

	assert.Zero(t, got.code)
	assertLines(t, got.stdout,
		`ValidatingWebhookConfiguration a skipped: it would make the server call its webhooks`,
		`MutatingWebhookConfiguration a skipped: it would make the server call its webhooks`,
		`APIService a skipped: it would make the server call another API server`,
		`CustomResourceDefinition hooked\S+ skipped: it would make the server call its conversion webhook`,
		`Hooked a skipped: its CRD hooked\S+ would make the server call a conversion webhook`,
		`Stored a skipped: its CRD stored\S+ would make the server call a conversion webhook`,
		`Widget a skipped: the cluster does not serve this kind in absent.example.com/v1$`,
		`PodDisruptionBudget a skipped: .* in policy/v1beta1, but in policy/v1$`,
		`TokenReview a skipped: .* store objects of this kind`,
		`Plain a skipped: its CRD plain\S+ does not serve the version v2`,
		`Dry run: 1 object,`)
}

func TestAnObjectWhoseNamespaceCRDOrKindIsBadFailsAloneAndSaysWhy(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	group := namespace + ".example.com"

	got := demoOnUsersCluster(t, documents(
		"{apiVersion: v1, kind: Namespace, metadata: {name: never, labels: {a: not valid}}}",
		"{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+", labels: {a: not valid}}}",
		crdText(group, "Broken", "broken", "Everywhere", ""),
		crdText(group, "First", "firsts", "Cluster", ""),
		crdText(group, "Second", "first", "Cluster", ""), // its plural is the singular of First
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: never}}",
		"{apiVersion: "+group+"/v1, kind: Broken, metadata: {name: a}}",
		"{apiVersion: "+group+"/v1, kind: Second, metadata: {name: a}}",
		"{apiVersion: "+group+"/v1, kind: FIRST, metadata: {name: a}}",
		"{apiVersion: apiregistration.k8s.io/v1, kind: Apiservice, metadata: {name: a}}",
		"{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}",
	), "-f", "-", "-n", namespace)

	assert.Equal(t, exitFailed, got.code)
	assertLines(t, got.stdout,
		`ConfigMap never/a failed: its Namespace never failed`,
		`Broken \S+ failed: its CRD broken\S+ failed`,
		`Second a failed: its CRD first\.\S+ is not established: its names are not accepted: "first" is already in use`,
		`FIRST a failed: .*write kind: First`,
		`Apiservice a failed: .*write kind: APIService`,
		`Service `+namespace+`/a created`, // its Namespace has failed, but exists
		converged)
	assert.Contains(t, got.stderr, "8 of 11 objects failed")
}

func TestAnAPIThatIsDownFailsItsObjectsButAClusterThatRefusesTheUserEndsTheRun(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]string{
		http.StatusServiceUnavailable: "demo: 1 of 1 object failed",
		http.StatusUnauthorized:       "demo: ask the cluster for the kinds of example.com/v1",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)

		got := demo(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}", "-f", "-", "--kubeconfig", kubeconfig(t, func(config *api.Config) {
			for _, cluster := range config.Clusters {
				*cluster = api.Cluster{Server: server.URL}
			}
		}))

		assert.Equal(t, exitFailed, got.code)
		assert.Contains(t, got.stderr, want)
	}
}
