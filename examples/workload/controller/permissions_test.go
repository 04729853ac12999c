package controller_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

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

// This test of package main is here to share the control plane.
func TestTheProgramDoesNotStartWithoutARuleAndNamesIt(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "workload")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", program, "..").CombinedOutput()
	require.NoError(t, err, "%s", built)
	missing := access.In("", exampletest.Rule("apps", "deployments", "watch"))
	kubeconfig := exampletest.KubeconfigAs(t, plane, exampletest.UserWith(t, plane, shipped(t).Beyond(missing)))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // without the check, the program would run on
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--kubeconfig", kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0")
	refusal, err := cmd.CombinedOutput()

	require.Error(t, err)
	assert.Contains(t, string(refusal), missing.String())
}
