package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

func allowing(sccs ...string) v1alpha1.Spec { return v1alpha1.Spec{SCC: v1alpha1.SCC{Allowed: sccs}} }

func (f *fixture) askForSCC(ns, scc string) {
	f.patch(namespaceNamed(ns), `{"metadata": {"annotations": {"operator.tekton.dev/scc": "`+scc+`"}}}`)
}

func (f *fixture) awaitOwnSCC(ns, scc string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		assert.Equal(c, useSCC(scc), get(c, f, sccRole(ns)).Rules)
		assert.Equal(c, roleRef("Role", "pipelines-scc-role"), get(c, f, binding(ns, sccBinding)).RoleRef)
	})
}

func TestANamespaceGetsTheSCCItAsksForAndThenTheDefaultAgain(t *testing.T) {
	f, ns := running(t, allowing("anyuid"))
	f.patch(binding(ns, sccBinding), `{"subjects": [{"kind": "User", "name": "alice"}, {"kind": "ServiceAccount", "name": "pipeline"}]}`)

	f.askForSCC(ns, "anyuid")
	f.awaitOwnSCC(ns, "anyuid")
	assert.Equal(t, []rbacv1.Subject{pipeline(ns)}, get(t, f, binding(ns, sccBinding)).Subjects, "nobody gave alice the new role")

	f.delete(sccRole(ns))
	f.awaitOwnSCC(ns, "anyuid")

	f.askForSCC(ns, "pipelines-scc") // the default need not be listed
	f.awaitOwnSCC(ns, "pipelines-scc")

	f.patch(namespaceNamed(ns), `{"metadata": {"annotations": null}}`)
	f.awaitGone(sccRole(ns))
	assert.Equal(t, roleRef("ClusterRole", sccClusterRole), get(t, f, binding(ns, sccBinding)).RoleRef)
}

func TestAnSCCThatIsNotAllowedIsReportedAndNotGranted(t *testing.T) {
	f, ns := running(t, allowing("anyuid"))

	f.askForSCC(ns, "privileged")

	status := f.awaitStatus("SyncFailed", 0, 1)
	assert.Equal(t, ns, status.Failures[0].Namespace)
	assert.Contains(t, status.Failures[0].Message, `the SCC "privileged" is not in spec.scc.allowed`)
	f.awaitEvent(corev1.EventTypeWarning, ns, `"privileged"`)
	f.awaitGone(sccRole(ns), binding(ns, sccBinding))
	get(t, f, binding(ns, editBinding))

	f.askForSCC(ns, "anyuid")
	f.awaitSynced(1)
}

func TestAnSCCThatLeavesTheConfigurationIsRevoked(t *testing.T) {
	f, ns := running(t, allowing("anyuid"))
	f.askForSCC(ns, "anyuid")
	f.awaitOwnSCC(ns, "anyuid")

	f.patch(config(), `{"spec": {"scc": {"default": "restricted-v2", "allowed": null}}}`)

	f.awaitGone(sccRole(ns), binding(ns, sccBinding))
	f.awaitStatus("SyncFailed", 0, 1)
	assert.Equal(t, useSCC("restricted-v2"), get(t, f, clusterRole(sccClusterRole)).Rules)
}
