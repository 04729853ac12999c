package controller_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func shipped(t *testing.T) access.Permissions {
	account := client.ObjectKey{Namespace: "namespacesync-system", Name: "namespacesync"}
	return accesstest.Shipped(t, account, "../config/rbac/role.yaml", "../config/rbac/role_binding.yaml")
}

func leaderElection() access.Permissions {
	return exampletest.LeaderElection("namespacesync-system", "namespacesync")
}

// useAnySCC is needed because the configuration may name any.
func useAnySCC() access.Permissions {
	return access.In("", exampletest.Rule("security.openshift.io", "securitycontextconstraints", "use"))
}

func TestTheShippedRolesHaveWhatTheControllerNeedsAndNoMore(t *testing.T) {
	f, ns := running(t, allowing("anyuid"))
	// A recording asks for "bind" only on roles that it did not see written. But one reconciler may bind a role before
	// another has made it, and a role may have been edited when its binding is written. So each binding counts alone.
	bindings := []client.Object{get(t, f, sharedBinding()), get(t, f, binding(ns, sccBinding))}
	f.askForSCC(ns, "anyuid")
	f.awaitOwnSCC(ns, "anyuid")
	bindings = append(bindings, get(t, f, binding(ns, sccBinding)))
	f.unconfigure()

	granted, err := access.Granted(bindings...)
	require.NoError(t, err)
	bindAnywhere := access.In("", slices.Concat(granted.Rules(""), granted.Rules(ns))...)
	needs, err := controller.EnsurerNeeds(f.manager)
	require.NoError(t, err)
	needed := controller.ByManagedName(f.recorder.Used("default").With(needs))
	accesstest.AssertLeastPrivilege(t, shipped(t), needed.With(bindAnywhere, useAnySCC(), leaderElection()))
}

func TestTheCheckAsksForAllThatIsShippedButLeaderElectionAndSCCs(t *testing.T) {
	check := func(config *rest.Config) error {
		mgr, err := manager.New(config, controller.ManagerOptions())
		require.NoError(t, err)
		return controller.CheckPermissions(t.Context(), mgr)
	}

	assert.NoError(t, check(operator))
	exampletest.RequireLacks(t, check(plane.ConfigAs("nobody")), shipped(t).Beyond(leaderElection().With(useAnySCC())))
}
