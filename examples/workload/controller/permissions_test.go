package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/examples/workload/controller"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func shipped(t *testing.T) access.Permissions {
	account := client.ObjectKey{Namespace: "workload-system", Name: controller.Name}
	return accesstest.Shipped(t, account, "../config/rbac/role.yaml", "../config/rbac/bindings.yaml")
}

func leaderElection() access.Permissions {
	return exampletest.LeaderElection("workload-system", controller.Name)
}

func TestTheShippedRolesHaveWhatTheOperatorNeedsAndNoMore(t *testing.T) {
	f := newFixture(t)
	f.useEverything()
	op := f.run()
	f.delete(f.workload)
	f.awaitGone(f.workload)

	needs, err := controller.EnsurerNeeds(op)
	require.NoError(t, err)
	accesstest.AssertLeastPrivilege(t, shipped(t), op.recorder.Used().With(needs, leaderElection()))
}

func TestTheCheckAsksForAllThatIsShippedButLeaderElection(t *testing.T) {
	t.Parallel()
	mgr, err := controller.NewManager(t.Context(), asOperator, exampletest.ManagerOptions())
	require.NoError(t, err)
	assert.NoError(t, controller.CheckPermissions(t.Context(), mgr))

	mgr, err = controller.NewManager(t.Context(), plane.ConfigAs("nobody"), exampletest.ManagerOptions())
	require.NoError(t, err)
	exampletest.RequireLacks(t, controller.CheckPermissions(t.Context(), mgr), shipped(t).Beyond(leaderElection()))
}
