package ensure_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// These are applies with more than one thing wrong, and after somebody has written the whole object.

func TestAnInvalidServiceIsNotTakenForImmutableBecauseItHasItsOwnPort(t *testing.T) {
	w := newApplyWorld(t)
	allocated := w.ensure(ensure.Created, w.fromYAML(serviceYAML("type: NodePort"), true)).Object().(*corev1.Service).Spec
	desired := w.fromYAML(serviceYAML("type: NodePort"), true).(*corev1.Service)
	desired.Spec.ClusterIP = allocated.ClusterIP
	desired.Spec.Ports = []corev1.ServicePort{{Name: "a", Port: 80, NodePort: allocated.Ports[0].NodePort}, {Name: "b", Port: 81}}
	w.ensure(ensure.Patched, desired)
	edit(w.world, desired, func(s *corev1.Service) { s.Spec.Ports[1].Port = 82 })

	w.assertRefused(ensure.ErrInvalid, with(desired, func(s *corev1.Service) { s.Spec.SessionAffinity = "Sticky" }), ensure.Recreate())
	w.ensure(ensure.Patched, labelled(desired, strs{"a": "1"}))
}

func TestASelectorThatNoNewObjectCouldHaveIsInvalid(t *testing.T) {
	w := newApplyWorld(t)
	w.ensure(ensure.Created, w.deployment())
	w.assertRefused(ensure.ErrInvalid, with(w.deployment(), func(d *appsv1.Deployment) { d.Spec.Selector.MatchLabels["typo"] = "1" }))
}

func TestADryRunEndsAsTheCallDoesIfClearingTheWayIsNotEnough(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.fromYAML(deploymentYAML(mainYAML("app:1", "")+", volumes: [{name: v, emptyDir: {}}]"), true).(*appsv1.Deployment)
	w.ensure(ensure.Created, desired)
	w.editPod(desired, mountHost)
	w.assertRefused(ensure.ErrImmutable, withOtherSelector(desired))

	w.kubectlPatch(desired, podPatchYAML("containers: [{name: main, resources: {limits: {cpu: 1}, requests: {cpu: 1}}}]"))
	greedy := w.fromYAML(deploymentYAML(mainYAML("app:1", "resources: {requests: {cpu: 2}}")+", volumes: [{name: v, emptyDir: {}}]"), true)
	for _, call := range []*ensure.Ensurer{w.rbac.With(ensure.DryRun()), w.rbac} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(call.Ensure(w.ctx, greedy, ownedBy(w.parent))), "limits (editor)")
	}

	w.editPod(desired, mountHost)
	w.ensureAfterDryRun(ensure.Patched, with(desired, func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }))
}

func TestADryRunForeseesThatAFormerManagersFieldsWillGo(t *testing.T) {
	w := newApplyWorld(t)
	probing := func(probe string) client.Object {
		return w.fromYAML(deploymentYAML(mainYAML("app:1", "readinessProbe: {"+probe+": {port: 80}}")), true)
	}
	require.NoError(t, server.admin.Create(w.ctx, controlledBy(probing("httpGet"), w.parent), client.FieldOwner("old")))
	w.ensureAfterDryRun(ensure.Patched, probing("tcpSocket"), ensure.ServerSideApply("old"))
}

func TestTheErrorForAVolumeThatAnotherHasMountedNamesThatManager(t *testing.T) {
	w := newApplyWorld(t)
	mounting := func(volumes string) client.Object {
		return w.fromYAML(deploymentYAML(mainYAML("app:1", "volumeMounts: [{name: a, mountPath: /a}]")+", volumes: ["+volumes+"]"), true)
	}
	w.ensure(ensure.Created, mounting("{name: a}, {name: b}"))
	w.kubectlPatch(mounting(""), podPatchYAML("containers: [{name: main, volumeMounts: [{name: b, mountPath: /b}]}]"))
	assert.ErrorContains(t, errorOf(w.rbac.Ensure(w.ctx, mounting("{name: a}"), ownedBy(w.parent))), "volumeMounts (editor)")
}

// restore makes the object anew as a backup tool would, and lets a new Ensurer see the copy.
func (w *applyWorld) restore(desired client.Object) {
	w.Helper()
	backup := w.live(desired)
	w.delete(backup)
	backup.SetResourceVersion("")
	backup.SetManagedFields(nil)
	require.NoError(w, server.admin.Create(w.ctx, backup, client.FieldOwner("restorer")))
	w.catchUp(desired)
	w.restart()
	w.ensure(ensure.Unchanged, desired)
}

func TestTheDefaultsOfARestoredObjectGoAndChangeAsAnyOthers(t *testing.T) {
	autoscaler := func(spec string) string {
		return manifestYAML("autoscaling/v2", "HorizontalPodAutoscaler", "maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}, "+spec)
	}
	forEachRow(t, map[string][2]string{
		"policyTypes":        {networkPolicyYAML(""), networkPolicyYAML("egress: [{}]")},
		"imagePullPolicy":    {deploymentYAML(mainYAML("app:1", "")), deploymentYAML(mainYAML("app:latest", ""))},
		"in a dropped field": {autoscaler("behavior: {scaleUp: {stabilizationWindowSeconds: 5}}"), autoscaler("")},
	}, func(w *applyWorld, manifests [2]string, typed bool) {
		desired := w.fromYAML(manifests[0], typed)
		w.ensure(ensure.Created, desired)
		w.restore(desired)
		for _, next := range []client.Object{labelled(desired, strs{"a": "1"}), w.fromYAML(manifests[1], typed)} {
			w.ensure(ensure.Patched, next)
			w.assertAsIfCreated(next)
		}
	})
}

func TestWhatSomebodyHadChosenBeforeARestoreStays(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.fromYAML(networkPolicyYAML(""), true)
	w.ensure(ensure.Created, desired)
	w.kubectlPatch(desired, "{spec: {policyTypes: [Ingress, Egress]}}")
	w.restore(desired)
	assert.Equal(t, []string{"+label a"}, changes(w.ensure(ensure.Patched, labelled(desired, strs{"a": "1"}))))
}

func TestAnUndoneRolloutIsPutBackWholeAndNotMixedWithTheEarlierRevision(t *testing.T) {
	w := newApplyWorld(t)
	kubectl, err := server.Kubectl(w.ctx)
	require.NoError(t, err)
	first := w.fromYAML(deploymentYAML("hostNetwork: true, containers: [{name: main, image: 'app:1', args: [--old]}, {name: side, image: 's:1'}]"), true)
	old := w.ensure(ensure.Created, first).Object().(*appsv1.Deployment)
	desired := w.fromYAML(deploymentYAML(mainYAML("app:2", "")), true)
	w.ensure(ensure.Patched, desired)

	kubeconfig := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(kubeconfig, server.Kubeconfig(), 0o600))
	// An undo gives a Deployment the annotations of that revision too. A DaemonSet keeps those that it has.
	for revision, from := range map[string]*appsv1.Deployment{"1": old, "2": stored(w.world, old)} {
		history := &appsv1.ReplicaSet{ObjectMeta: named(w.ns, "revision-"+revision), Spec: appsv1.ReplicaSetSpec{Selector: old.Spec.Selector, Template: old.Spec.Template}}
		history.Labels, history.Annotations = old.Spec.Template.Labels, clone(from).Annotations
		history.Annotations["deployment.kubernetes.io/revision"] = revision
		history.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(old, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
		create(w.world, history)

		undo := exec.CommandContext(w.ctx, kubectl, "rollout", "undo", "deployment", old.Name, "-n", w.ns, "--to-revision", revision)
		undo.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir()}
		output, err := undo.CombinedOutput()
		require.NoError(t, err, string(output))
		require.True(t, stored(w.world, old).Spec.Template.Spec.HostNetwork)
		w.catchUp(desired)
		w.ensure(ensure.Patched, desired)
		w.assertAsIfCreated(desired)
	}
}
