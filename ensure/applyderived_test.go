package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ensure"
)

const (
	egressRuleYAML  = "egress: [{ports: [{port: 53}]}]"
	selectsPodsYAML = "selector: {app: x}, "
)

func TestADerivedDefaultIsWorkedOutAgainWhenItsSourceChanges(t *testing.T) {
	type row struct{ before, after string }
	latest, pinned := mainYAML("app:latest", ""), mainYAML("app:1.2", "")
	initial := func(image string) string { return pinned + ", initContainers: [{name: first, image: '" + image + "'}]" }
	external := serviceYAML("type: ExternalName, externalName: example.com")
	forEachRow(t, map[string]row{
		"a NetworkPolicy gains egress rules":   {networkPolicyYAML(""), networkPolicyYAML(egressRuleYAML)},
		"a NetworkPolicy loses egress rules":   {networkPolicyYAML(egressRuleYAML), networkPolicyYAML("")},
		"a NetworkPolicy drops its types":      {networkPolicyYAML("policyTypes: [Egress]"), networkPolicyYAML("")},
		"a NetworkPolicy names its own types":  {networkPolicyYAML(""), networkPolicyYAML("policyTypes: [Ingress], " + egressRuleYAML)},
		"an image is pinned to a tag":          {deploymentYAML(latest), deploymentYAML(pinned)},
		"an image loses its tag":               {deploymentYAML(pinned), deploymentYAML(mainYAML("registry:5000/app", ""))},
		"an image is pinned to a digest":       {deploymentYAML(latest), deploymentYAML(mainYAML("app@sha256:"+strings.Repeat("a", 64), ""))},
		"an image names its own policy":        {deploymentYAML(latest), deploymentYAML(mainYAML("app:1.2", "imagePullPolicy: Never"))},
		"an init container's image is pinned":  {deploymentYAML(initial("init")), deploymentYAML(initial("init:1"))},
		"a StatefulSet's image is pinned":      {workloadYAML("StatefulSet", "", latest), workloadYAML("StatefulSet", "", pinned)},
		"a DaemonSet's image is pinned":        {workloadYAML("DaemonSet", "", latest), workloadYAML("DaemonSet", "", pinned)},
		"a CronJob's images change":            {cronJobYAML(latest + ", initContainers: [{name: first, image: 'init:1'}]"), cronJobYAML(initial("init"))},
		"a container comes before the changed": {deploymentYAML(latest), deploymentYAML("containers: [{name: new, image: new}, {name: main, image: 'app:1.2'}]")},
		"a Service drops its family policy":    {serviceYAML(selectsPodsYAML + "ipFamilyPolicy: PreferDualStack"), serviceYAML(selectsPodsYAML)},
		"a headless Service gains a selector":  {serviceYAML("clusterIP: None"), serviceYAML(selectsPodsYAML + "clusterIP: None")},
		"a headless Service loses a selector":  {serviceYAML(selectsPodsYAML + "clusterIP: None"), serviceYAML("clusterIP: None")},
		"a Service becomes an ExternalName":    {serviceYAML(selectsPodsYAML + "ipFamilyPolicy: PreferDualStack"), external},
		"a headless one becomes that":          {serviceYAML(selectsPodsYAML + "clusterIP: None"), external},
		"an ExternalName gets an address":      {external, serviceYAML(selectsPodsYAML)},
	}, func(w *applyWorld, test row, typed bool) {
		w.ensure(ensure.Created, w.fromYAML(test.before, typed))
		desired := w.fromYAML(test.after, typed)
		requests := w.ensureAfterDryRun(ensure.Patched, desired)
		assert.Equal(w, []string{"patch"}, requests.Writes().Verbs())
		if typed {
			assert.Len(w, requests, 1, "with a whole cache")
		}
		w.assertAsIfCreated(desired)
		w.assertAtRestAcrossRestart(desired)

		spec := w.storedSpec(desired)
		w.ensure(ensure.Patched, labelled(desired, strs{"next": "1"}))
		assert.Equal(w, spec, w.storedSpec(desired), "after a change of something else")
	}, "a NetworkPolicy gains egress rules", "a CronJob's images change", "a Service drops its family policy")
}

func TestADerivedFieldThatAnotherManagerHasSetStays(t *testing.T) {
	type row struct{ before, theirs, after, want string }
	forEachRow(t, map[string]row{
		"policyTypes": {
			before: networkPolicyYAML(""), theirs: "{spec: {policyTypes: [Ingress, Egress]}}",
			after: networkPolicyYAML("ingress: [{}]"), want: networkPolicyYAML("ingress: [{}], policyTypes: [Ingress, Egress]"),
		},
		"imagePullPolicy": {
			before: deploymentYAML("containers: [{name: main, image: app}, {name: proxy, image: proxy}]"),
			theirs: podPatchYAML("containers: [{name: main, imagePullPolicy: Never}]"),
			after:  deploymentYAML("containers: [{name: main, image: 'app:1'}, {name: proxy, image: 'proxy:1'}]"),
			want:   deploymentYAML("containers: [{name: main, image: 'app:1', imagePullPolicy: Never}, {name: proxy, image: 'proxy:1'}]"),
		},
		"ipFamilyPolicy": {
			before: serviceYAML(selectsPodsYAML), theirs: "{spec: {ipFamilyPolicy: PreferDualStack}}",
			after: serviceYAML("selector: {app: z}"), want: serviceYAML("selector: {app: z}, ipFamilyPolicy: PreferDualStack"),
		},
	}, func(w *applyWorld, test row, typed bool) {
		before, desired := w.fromYAML(test.before, typed), w.fromYAML(test.after, typed)
		w.ensure(ensure.Created, before)
		w.kubectlPatch(before, test.theirs)
		w.assertAtRestAcrossRestart(before)
		w.ensureAfterDryRun(ensure.Patched, desired)
		w.assertAsIfCreated(w.fromYAML(test.want, typed))
		w.assertAtRestAcrossRestart(desired)
	}, "policyTypes", "imagePullPolicy", "ipFamilyPolicy")
}

func TestAnImmutableFieldThatAnotherManagerHasAppliedTooCanLeaveDesired(t *testing.T) {
	type row struct{ before, theirs, after string }
	forEachRow(t, map[string]row{
		"completions": {jobYAML(""), manifestYAML("batch/v1", "Job", "completions: 1"), jobYAML("parallelism: 3")},
		"clusterIP":   {serviceYAML(selectsPodsYAML + "clusterIP: None"), manifestYAML("v1", "Service", "clusterIP: None"), serviceYAML("selector: {app: z}")},
	}, func(w *applyWorld, test row, typed bool) {
		w.ensure(ensure.Created, w.fromYAML(test.before, typed))
		theirs, desired := w.fromYAML(test.theirs, false).(*unstructured.Unstructured), w.fromYAML(test.after, typed)
		require.NoError(w, w.applyRaw("other", theirs))
		w.ensureAfterDryRun(ensure.Patched, desired, ensure.Recreate())
		assert.Subset(w, w.storedSpec(desired), theirs.Object["spec"])
		w.assertAtRestAcrossRestart(desired)
	}, "clusterIP")
}

func TestThePolicyOfABarePodStaysWhenItsImageChanges(t *testing.T) {
	w := newApplyWorld(t)
	create(w.world, account(w.ns, "robot"))
	w.ensure(ensure.Created, w.fromYAML(podYAML(mainYAML("app:latest", "")), true))
	desired := w.fromYAML(podYAML(mainYAML("app:1.2", "")), true).(*corev1.Pod)
	w.ensureAfterDryRun(ensure.Patched, desired, ensure.Recreate())
	assert.Equal(t, corev1.PullAlways, stored(w.world, desired).Spec.Containers[0].ImagePullPolicy)
}

func TestAJobWhoseCompletionsWouldChangeHasToBeRecreated(t *testing.T) {
	forEachCache(t, func(w *applyWorld, stripped bool) {
		once := w.fromYAML(jobYAML(""), !stripped)
		w.ensure(ensure.Created, once)
		w.ensureAfterDryRun(ensure.Patched, labelled(once, strs{"a": "1"}), ensure.Recreate())

		// With a parallelism and no completions, a Job works through a queue. With the default of 1, it runs one pod.
		queue := w.fromYAML(jobYAML("parallelism: 3"), !stripped)
		w.assertRefused(ensure.ErrImmutable, queue)
		w.ensureAfterDryRun(ensure.Recreated, queue, ensure.Recreate())
		assert.NotContains(w, w.storedSpec(queue), "completions")
		w.assertAtRestAcrossRestart(queue)
		w.ensureAfterDryRun(ensure.Patched, w.fromYAML(jobYAML("parallelism: 4"), !stripped), ensure.Recreate())
	})
}

func TestAServiceThatIsNoLongerHeadlessHasToBeRecreated(t *testing.T) {
	forEachCache(t, func(w *applyWorld, stripped bool) {
		w.ensure(ensure.Created, w.fromYAML(serviceYAML(selectsPodsYAML+"clusterIP: None"), !stripped))
		desired := w.fromYAML(serviceYAML(selectsPodsYAML), !stripped)
		w.assertRefused(ensure.ErrImmutable, desired)
		w.restart()
		w.assertRefused(ensure.ErrImmutable, desired)
		w.ensureAfterDryRun(ensure.Recreated, desired, ensure.Recreate())
		w.assertAsIfCreated(desired)
		w.assertAtRestAcrossRestart(desired)
	})
}

func TestAServiceKeepsAnAddressThatLeavesDesired(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.fromYAML(serviceYAML(selectsPodsYAML), true).(*corev1.Service)
	address := w.ensure(ensure.Created, desired).Object().(*corev1.Service).Spec.ClusterIP
	w.ensure(ensure.Patched, with(desired, func(s *corev1.Service) { s.Spec.ClusterIP = address }))
	w.ensureAfterDryRun(ensure.Patched, desired, ensure.Recreate())
	assert.Equal(t, address, stored(w.world, desired).Spec.ClusterIP)
}

func TestAStalePullPolicyRollsNoPodUntilItsImageChanges(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		containers := "containers: [{name: main, image: 'app:TAG'}, {name: proxy, image: 'proxy:TAG'}], initContainers: [{name: first, image: 'init:TAG'}]"
		tagged := func(tag string) *appsv1.Deployment {
			return w.fromYAML(deploymentYAML(strings.ReplaceAll(containers, "TAG", tag)), true).(*appsv1.Deployment)
		}
		desired := tagged("1.2")
		w.applyAsLastRelease(tagged("latest"), desired)
		template := stored(w.world, desired).Spec.Template
		require.Equal(w, corev1.PullAlways, template.Spec.Containers[0].ImagePullPolicy)
		w.assertAtRestAcrossRestart(desired)

		desired.Labels = strs{"next": "1"}
		w.ensureAfterDryRun(ensure.Patched, desired)
		desired.Spec.Replicas = ptr.To[int32](3)
		w.ensureAfterDryRun(ensure.Patched, desired)
		w.kubectlPatch(desired, "{spec: {replicas: 5}}")
		w.ensureAfterDryRun(ensure.Patched, desired)
		assert.Equal(w, template, stored(w.world, desired).Spec.Template)

		w.ensureAfterDryRun(ensure.Patched, withImage(desired, "app:1.3"))
		template.Spec.Containers[0].Image, template.Spec.Containers[0].ImagePullPolicy = "app:1.3", corev1.PullIfNotPresent
		assert.Equal(w, template, stored(w.world, desired).Spec.Template, "only for the image that has changed")
	})
}

func TestAJobWithStaleCompletionsIsNotRunAgain(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		desired := w.fromYAML(jobYAML("parallelism: 3"), true).(*batchv1.Job)
		w.applyAsLastRelease(w.fromYAML(jobYAML(""), true), desired)
		w.assertAtRestAcrossRestart(desired)
		w.ensureAfterDryRun(ensure.Patched, labelled(desired, strs{"next": "1"}), ensure.Recreate())
		assert.Equal(w, ptr.To[int32](1), stored(w.world, desired).Spec.Completions)
	})
}

func TestStalePolicyTypesAreRepairedThoughDesiredHasNotChanged(t *testing.T) {
	type row struct{ first, second string }
	forEachRow(t, map[string]row{
		"its egress rules are not enforced": {networkPolicyYAML(""), networkPolicyYAML(egressRuleYAML)},
		"it denies all egress":              {networkPolicyYAML(egressRuleYAML), networkPolicyYAML("")},
	}, func(w *applyWorld, test row, typed bool) {
		desired := w.fromYAML(test.second, typed)
		w.applyAsLastRelease(w.fromYAML(test.first, typed), desired)
		assert.Equal(w, []string{"patch"}, w.ensureAfterDryRun(ensure.Patched, desired).Writes().Verbs())
		w.assertAsIfCreated(desired)
		w.assertAtRestAcrossRestart(desired)
	}, "its egress rules are not enforced")
}

func TestWhatTheLastReleaseAppliedIsAtRest(t *testing.T) {
	forEachRow(t, map[string]string{
		"a NetworkPolicy":        networkPolicyYAML(egressRuleYAML),
		"one with no egress":     networkPolicyYAML("egress: []"),
		"a Service":              serviceYAML(selectsPodsYAML),
		"a headless Service":     serviceYAML("clusterIP: None"),
		"a Job":                  jobYAML(""),
		"a CronJob":              cronJobYAML(mainYAML("app", "")),
		"characters to escape":   deploymentYAML(mainYAML("app", `args: ["<\u00e9\u2028>"]`)),
		"a claim with no volume": manifestYAML("v1", "PersistentVolumeClaim", "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"),
	}, func(w *applyWorld, manifest string, typed bool) {
		desired := w.fromYAML(manifest, typed)
		w.applyAsLastRelease(desired)
		w.assertAtRestAcrossRestart(desired)
	}, "a NetworkPolicy")
}
