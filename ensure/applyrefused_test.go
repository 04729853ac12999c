package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// obstacleRow is an object that is created as before, patched by another manager if theirs is set, and then desired as after.
type obstacleRow struct {
	before, theirs string
	// after is before if it is empty. want is what a create would need to give the same spec, and is after if it is empty.
	after, want string
}

// arrange stores the row's object, and returns what is desired next. object turns one of the row's texts into an object.
func (r obstacleRow) arrange(w *applyWorld, object func(string) client.Object) (desired, want client.Object) {
	w.Helper()
	desired = object(r.before)
	w.ensure(ensure.Created, desired)
	if r.theirs != "" {
		w.kubectlPatch(desired, r.theirs)
	}
	if r.after != "" {
		desired = object(r.after)
	}
	if r.want != "" {
		return desired, object(r.want)
	}
	return desired, desired
}

func (w *applyWorld) builtIn(typed bool) func(string) client.Object {
	return func(manifest string) client.Object { return w.fromYAML(manifest, typed) }
}

// forEachWidget runs the rows in turn, each on an object of its own, under one CRD whose spec has that schema.
func forEachWidget(t *testing.T, schema string, rows map[string]obstacleRow, test func(w *applyWorld, desired, want client.Object)) {
	shared := newApplyWorld(t)
	kind := shared.defineKind(shared.crdVersion("v1", schema))
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			w, name := shared.within(t), uniqueName("x")
			desired, want := row.arrange(w, func(spec string) client.Object { return kind.namedWidget(name, "v1", spec) })
			test(w, desired, want)
		})
	}
}

func assertTheWayIsCleared(w *applyWorld, desired, want client.Object) {
	uid := w.live(desired).GetUID()
	w.ensureAfterDryRun(ensure.Patched, desired)
	w.assertAsIfCreated(want)
	assert.Equal(w, uid, w.live(desired).GetUID())
	w.assertAtRestAcrossRestart(desired)
}

func assertNothingGives(w *applyWorld, desired, _ client.Object) {
	w.assertRefused(ensure.ErrInvalid, desired)
	w.assertRefused(ensure.ErrInvalid, desired, ensure.Recreate())
}

func assertOnlyRecreateChangesIt(w *applyWorld, desired, _ client.Object) {
	uid := w.live(desired).GetUID()
	w.assertRefused(ensure.ErrImmutable, desired)
	w.ensureAfterDryRun(ensure.Recreated, desired, ensure.Recreate())
	assert.NotEqual(w, uid, w.live(desired).GetUID())
	w.assertAtRestAcrossRestart(desired)
}

func TestADefaultThatIsInTheWayIsRemoved(t *testing.T) {
	app := mainYAML("app:1", "")
	forEachRow(t, map[string]obstacleRow{
		"a Deployment's rollingUpdate": {
			before: deploymentYAML(app), theirs: "{spec: {minReadySeconds: 5}}",
			after: workloadYAML("Deployment", "strategy: {type: Recreate}", app),
			want:  workloadYAML("Deployment", "strategy: {type: Recreate}, minReadySeconds: 5", app),
		},
		"a StatefulSet's rollingUpdate": {
			before: workloadYAML("StatefulSet", "", app), after: workloadYAML("StatefulSet", "updateStrategy: {type: OnDelete}", app),
		},
		"a volume's emptyDir": {
			before: deploymentYAML(app + ", volumes: [{name: v}]"), after: deploymentYAML(app + ", volumes: [{name: v, configMap: {name: c}}]"),
		},
	}, func(w *applyWorld, row obstacleRow, typed bool) {
		desired, want := row.arrange(w, w.builtIn(typed))
		assertTheWayIsCleared(w, desired, want)
	}, "a Deployment's rollingUpdate")
}

func TestAnEditThatBringsFieldsOfItsOwnIsUndone(t *testing.T) {
	const (
		confined = "securityContext: {seccompProfile: {type: RuntimeDefault}}"
		local    = "securityContext: {seccompProfile: {type: Localhost, localhostProfile: any.json}}"
	)
	forEachRow(t, map[string]obstacleRow{
		"a LoadBalancer with source ranges": {
			before: serviceYAML(selectsPodsYAML + "type: ClusterIP"),
			theirs: "{spec: {type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8], publishNotReadyAddresses: true}}",
			want:   serviceYAML(selectsPodsYAML + "type: ClusterIP, publishNotReadyAddresses: true"),
		},
		"a pod's seccomp profile": {
			before: deploymentYAML(mainYAML("app:1", "") + ", " + confined), theirs: podPatchYAML(local + ", hostname: theirs"),
			want: deploymentYAML(mainYAML("app:1", "") + ", hostname: theirs, " + confined),
		},
		"a container's seccomp profile, while the image changes": {
			before: deploymentYAML(mainYAML("app:1", confined)), theirs: podPatchYAML(mainYAML("app:1", local)),
			after: deploymentYAML(mainYAML("app:2", confined)),
		},
		"an Ingress's backend": {
			before: manifestYAML("networking.k8s.io/v1", "Ingress", "defaultBackend: {service: {name: web, port: {number: 80}}}"),
			theirs: "{spec: {defaultBackend: {service: null, resource: {kind: Bucket, name: theirs}}}}",
		},
	}, func(w *applyWorld, row obstacleRow, typed bool) {
		desired, want := row.arrange(w, w.builtIn(typed))
		assertTheWayIsCleared(w, desired, want)
	}, "a LoadBalancer with source ranges")
}

func TestTheBranchOfACustomResourceThatSomebodyHasSwappedIsPutBack(t *testing.T) {
	const branches = `type: object, properties: {git: {type: string}, bucket: {type: string}, note: {type: string}}`
	forEachWidget(t, `{type: object, properties: {
		source: {`+branches+`, oneOf: [{required: [git]}, {required: [bucket]}]},
		target: {`+branches+`, x-kubernetes-validations: [{rule: "has(self.git) != has(self.bucket)"}]}}}`,
		map[string]obstacleRow{
			"under oneOf":      {before: "{source: {git: a}}", theirs: "{spec: {source: {git: null, bucket: b}}}"},
			"under a CEL rule": {before: "{target: {git: a}}", theirs: "{spec: {target: {git: null, bucket: b}}}"},
			"beside another field of theirs": {
				before: "{source: {git: a}}", theirs: "{spec: {source: {git: null, bucket: b, note: theirs}}}", want: "{source: {git: a, note: theirs}}",
			},
		}, assertTheWayIsCleared)
}

func TestAStructOfACustomResourceWithACELRuleCanBeEmptied(t *testing.T) {
	forEachWidget(t, `{type: object, x-kubernetes-validations: [{rule: "self.size > 0"}], properties: {
		size: {type: integer, default: 1},
		exporter: {type: object, properties: {image: {type: string}, tls: {type: object, properties: {secret: {type: string}}}}},
		labels: {type: object, additionalProperties: {type: string}}}}`,
		map[string]obstacleRow{
			"one struct":          {before: "{exporter: {image: a}}", after: "{exporter: {}}"},
			"a nested one":        {before: "{exporter: {image: a, tls: {secret: s}}}", after: "{exporter: {image: b, tls: {}}}"},
			"a struct and a map":  {before: "{exporter: {image: a}, labels: {a: b}}", after: "{exporter: {}, labels: {}}"},
			"but for their field": {before: "{labels: {a: b}}", theirs: "{spec: {labels: {c: d}}}", after: "{labels: {}}", want: "{labels: {c: d}}"},
		}, assertTheWayIsCleared)
}

func TestAFieldThatCannotChangeIsImmutableInWhateverWords(t *testing.T) {
	priority := func(value string) string {
		return "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: " + value + "}"
	}
	one, two := podYAML(mainYAML("app:1", "")), podYAML("containers: [{name: main, image: 'app:1'}, {name: proxy, image: 'proxy:1'}]")
	forEachRow(t, map[string]obstacleRow{
		"a PriorityClass's value": {before: priority("1"), after: priority("2")},
		"a Pod gains a container": {before: one, after: two},
		"a Pod loses a container": {before: two, after: one},
	}, func(w *applyWorld, row obstacleRow, typed bool) {
		create(w.world, account(w.ns, "robot"))
		desired, want := row.arrange(w, w.builtIn(typed))
		assertOnlyRecreateChangesIt(w, desired, want)
	}, "a PriorityClass's value")
}

const frozenSchema = `{type: object, properties: {
	size: {type: integer, minimum: 1},
	zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]},
	shards: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf, message: ask the storage team}]},
	disk: {type: object, properties: {class: {type: string}}, x-kubernetes-validations: [{rule: self == oldSelf}]},
	network: {type: object, properties: {range: {type: string}}, x-kubernetes-validations: [{rule: self == oldSelf, message: ask the network team}]}}}`

func TestAFieldThatMustEqualItsOldSelfIsImmutable(t *testing.T) {
	forEachWidget(t, frozenSchema, map[string]obstacleRow{
		"a scalar":                {before: "{zone: a}", after: "{zone: b}"},
		"a scalar with a message": {before: "{shards: 1}", after: "{shards: 2}"},
		"a struct":                {before: "{disk: {class: a}}", after: "{disk: {class: b}}"},
		"a struct with a message": {before: "{network: {range: a}}", after: "{network: {range: b}}"},
	}, assertOnlyRecreateChangesIt)
}

func TestAValueThatANewObjectCouldNotHaveEitherIsInvalid(t *testing.T) {
	forEachWidget(t, frozenSchema, map[string]obstacleRow{"below the minimum": {before: "{size: 1}", after: "{size: 0}"}}, assertNothingGives)
}

func TestARefusalThatNamesNoFieldNeverRecreates(t *testing.T) {
	w := newApplyWorld(t)
	version := w.crdVersion("v1", "{type: object, properties: {size: {type: integer}, zone: {type: string}}}")
	rules := w.crdVersion("v1", `{x-kubernetes-validations: [
		{rule: self.spec.size >= oldSelf.spec.size, message: it may only grow},
		{rule: self.spec.zone == oldSelf.spec.zone, message: the zone is immutable}]}`)
	version.Schema.OpenAPIV3Schema.XValidations = rules.Schema.OpenAPIV3Schema.Properties["spec"].XValidations
	kind := w.defineKind(version)
	w.ensure(ensure.Created, kind.widget("v1", "{size: 2, zone: a}"))
	assertNothingGives(w, kind.widget("v1", "{size: 1, zone: a}"), nil)

	moved := kind.widget("v1", "{size: 2, zone: b}")
	before := w.live(moved)
	assert.ErrorContains(t, errorOf(w.rbac.Ensure(w.ctx, moved, ownedBy(w.parent), ensure.Recreate())), "the zone is immutable")
	assert.Equal(t, before, w.live(moved))
}

func TestAnothersSafeguardIsNeverRemovedToClearTheWay(t *testing.T) {
	t.Parallel()
	container := func(fields string) string { return deploymentYAML(mainYAML("app:1", fields)) }
	editContainer := func(fields string) string { return podPatchYAML("containers: [{name: main, " + fields + "}]") }
	pod := func(fields string) string { return deploymentYAML(mainYAML("app:1", "") + ", " + fields) }
	autoscaler := func(fields string) string {
		return manifestYAML("autoscaling/v2", "HorizontalPodAutoscaler", "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}, "+fields)
	}
	const (
		sidecar       = "initContainers: [{name: proxy, image: mesh, restartPolicy: Always}]"
		twoContainers = "containers: [{name: main, image: 'app:1'}, {name: proxy, image: 'proxy:1'}]"
	)
	for name, row := range map[string]obstacleRow{
		"a limit": {
			before: container("resources: {requests: {cpu: 100m}}"), theirs: editContainer("resources: {limits: {cpu: 500m}}"),
			after: container("resources: {requests: {cpu: '1'}}"),
		},
		"a limit, with the request overwritten": {
			before: container("resources: {requests: {cpu: '1'}}"), theirs: editContainer("resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}"),
		},
		"a limit, with the requests removed": {
			before: container("resources: {requests: {cpu: '1'}}"), theirs: editContainer("resources: {requests: null, limits: {cpu: 500m}}"),
		},
		"a limit, with one of our limits removed": {
			before: container("resources: {requests: {cpu: '1'}, limits: {memory: 1Gi}}"),
			theirs: editContainer("resources: {requests: {cpu: 100m}, limits: {memory: null, cpu: 500m}}"),
		},
		"a limit, with the image overwritten": {
			before: container("resources: {requests: {cpu: '1'}}"), theirs: editContainer("image: theirs, resources: {requests: null, limits: {cpu: 500m}}"),
		},
		"minReplicas": {before: autoscaler("maxReplicas: 9"), theirs: "{spec: {minReplicas: 5}}", after: autoscaler("maxReplicas: 3")},
		"minReplicas, with maxReplicas overwritten": {before: autoscaler("maxReplicas: 3"), theirs: "{spec: {minReplicas: 5, maxReplicas: 9}}"},
		"minReplicas, with the behavior removed": {
			before: autoscaler("maxReplicas: 3, behavior: {scaleDown: {selectPolicy: Disabled}}"),
			theirs: "{spec: {minReplicas: 5, maxReplicas: 9, behavior: null}}",
		},
		"allowPrivilegeEscalation": {
			before: container(""), theirs: editContainer("securityContext: {allowPrivilegeEscalation: false}"),
			after: container("securityContext: {privileged: true}"),
		},
		"allowPrivilegeEscalation, with privileged overwritten": {
			before: container("securityContext: {privileged: true}"), theirs: editContainer("securityContext: {privileged: false, allowPrivilegeEscalation: false}"),
		},
		"allowPrivilegeEscalation, with privileged removed": {
			before: container("securityContext: {privileged: true}"), theirs: editContainer("securityContext: {privileged: null, allowPrivilegeEscalation: false}"),
		},
		"allowPrivilegeEscalation, with the capabilities removed": {
			before: container("securityContext: {capabilities: {add: [CAP_SYS_ADMIN]}}"),
			theirs: editContainer("securityContext: {capabilities: null, allowPrivilegeEscalation: false}"),
		},
		"hostUsers":                           {before: pod(""), theirs: podPatchYAML("hostUsers: false"), after: pod("hostNetwork: true")},
		"hostUsers, with hostNetwork removed": {before: pod("hostNetwork: true"), theirs: podPatchYAML("hostNetwork: null, hostUsers: false")},
		"hostUsers, with a string overwritten": {
			before: pod("hostname: ours"), theirs: podPatchYAML("hostname: theirs, hostUsers: false"), after: pod("hostname: ours, hostPID: true"),
		},
		"a sidecar that mounts a dropped volume": {
			before: pod("hostname: ours, volumes: [{name: v, emptyDir: {}}]"),
			theirs: podPatchYAML("hostname: theirs, containers: [{name: mesh, image: mesh, volumeMounts: [{name: v, mountPath: /v}]}]"),
			after:  pod("hostname: ours"),
		},
		"a sidecar with the name of a new container": {before: pod(""), theirs: podPatchYAML(sidecar), after: deploymentYAML(twoContainers)},
		"such a sidecar, with a string overwritten": {
			before: pod("hostname: ours"), theirs: podPatchYAML("hostname: theirs, " + sidecar), after: deploymentYAML("hostname: ours, " + twoContainers),
		},
		"such a sidecar, with our container and a field removed": {
			before: deploymentYAML("hostname: ours, " + twoContainers),
			theirs: podPatchYAML("hostname: null, containers: [{name: proxy, $patch: delete}], " + sidecar),
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			desired, _ := row.arrange(w, w.builtIn(true))
			_, hasHostUsers, _ := unstructured.NestedBool(w.storedSpec(desired), "template", "spec", "hostUsers")
			if strings.Contains(row.theirs, "hostUsers") && !hasHostUsers {
				t.Skip("this server drops hostUsers")
			}
			assertNothingGives(w, desired, nil)
		})
	}
}

func TestAnothersReplicasAreNeverRemovedToSatisfyACELRule(t *testing.T) {
	forEachWidget(t, `{type: object, properties: {replicas: {type: integer}, max: {type: integer}, tier: {type: string}}, x-kubernetes-validations: [
		{rule: "!has(self.replicas) || !has(self.max) || self.replicas <= self.max"},
		{rule: "!has(self.replicas) || !has(self.tier) || self.tier != 'small' || self.replicas <= 3"}]}`,
		map[string]obstacleRow{
			"desired changes":           {before: "{max: 9}", theirs: "{spec: {replicas: 5}}", after: "{max: 3}"},
			"with a number overwritten": {before: "{max: 3}", theirs: "{spec: {replicas: 5, max: 9}}"},
			"with a string overwritten": {before: "{tier: small}", theirs: "{spec: {replicas: 5, tier: large}}"},
			"with a field removed":      {before: "{max: 3}", theirs: "{spec: {replicas: 5, max: null}}"},
		}, assertNothingGives)
}

func TestTheErrorForAnAppliedObjectOfSomebodyElseAdvisesNothingInvalid(t *testing.T) {
	w := newApplyWorld(t)
	foreign, held := sample[*corev1.Service](w), w.deployment()
	w.catchUp(create(w.world, foreign))
	err := w.errorFrom(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, foreign, ownedBy(w.parent)))
	assert.ErrorContains(t, err, "Adopt")
	assert.NotContains(t, err.Error(), "Contribute")

	w.ensure(ensure.Created, held)
	err = w.errorFrom(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, held, ownedBy(w.owner(w.ns, "other"))))
	assert.NotRegexp(t, "Contribute|Shared", err.Error())

	err = w.errorFrom(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, foreign, ownedBy(w.parent), mergeSelector()))
	assert.ErrorContains(t, err, "Contribute", "where it is valid")
}

func TestACreateUnderACRDThatIsBeingDeletedIsTerminating(t *testing.T) {
	w := newApplyWorld(t)
	kind := w.defineKind(w.crdVersion("v1", "{type: object}"))
	blocker, desired := kind.namedWidget("blocker", "v1", "{}"), kind.widget("v1", "{}")
	blocker.SetFinalizers([]string{"example.com/hold"})
	require.NoError(t, w.applyRaw("other", blocker))
	defer func() { assert.NoError(t, w.applyRaw("other", kind.namedWidget("blocker", "v1", "{}"))) }()
	require.NoError(t, kind.definitions.Delete(w.ctx, kind.crd))
	w.eventually("the server refuses new objects", func() bool { return server.admin.Create(w.ctx, clone(desired), client.DryRunAll) != nil })

	calls := []*ensure.Ensurer{w.rbac.With(ensure.MergeWith(func(_, _ *unstructured.Unstructured) error { return nil }))}
	if olderServersLetItPass := w.applyRaw("other", desired, client.DryRunAll) == nil; !olderServersLetItPass {
		calls = append(calls, w.rbac)
	}
	for _, rbac := range calls {
		err := w.errorFrom(ensure.ErrTerminating)(rbac.Ensure(w.ctx, desired, ownedBy(w.parent)))
		assert.NotContains(t, err.Error(), "permission")
	}
}

func TestTheErrorForAFullQuotaAdvisesNoPermission(t *testing.T) {
	w := newApplyWorld(t)
	job := w.fromYAML(jobYAML("completions: 1"), true)
	w.ensure(ensure.Created, job)
	one := corev1.ResourceList{"count/jobs.batch": resource.MustParse("1")}
	quota := create(w.world, &corev1.ResourceQuota{ObjectMeta: named(w.ns, "jobs"), Spec: corev1.ResourceQuotaSpec{Hard: one}})
	quota.Status = corev1.ResourceQuotaStatus{Hard: one, Used: one} // no controller counts here
	require.NoError(t, server.admin.Status().Update(w.ctx, quota))
	second := with(job, func(obj client.Object) { obj.SetName("second") })
	w.eventually("the quota is enforced", func() bool {
		err := server.admin.Create(w.ctx, clone(second), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "exceeded quota")
	})

	before := w.live(job)
	for _, desired := range []client.Object{second, w.fromYAML(jobYAML("completions: 2"), true)} {
		result, err := w.rbac.Ensure(w.ctx, desired, ownedBy(w.parent), ensure.Recreate())
		require.Error(t, err)
		assert.Equal(t, "Forbidden", result.Reason())
		assert.NotContains(t, err.Error(), "permission")
		_, advice, _ := strings.Cut(err.Error(), "limited: count/jobs.batch=1")
		assert.Contains(t, advice, "quota", err.Error())
	}
	assert.Equal(t, before, w.live(job))
}
