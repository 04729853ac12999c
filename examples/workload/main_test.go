package main

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func TestTheProgramDoesNotStartWithoutARuleAndNamesIt(t *testing.T) {
	controlplane.SkipIfShort(t)
	ctrl.SetLogger(logr.Discard())
	plane, err := controlplane.Start(t.Context(), controlplane.Options{CRDPaths: []string{"config/crd"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	account := client.ObjectKey{Namespace: "workload-system", Name: "workload-operator"}
	clusterWide := accesstest.Shipped(t, account, "config/rbac/role.yaml", "config/rbac/bindings.yaml").Rules("")
	missing := access.In("", exampletest.Rule("apps", "deployments", "watch"))
	user := exampletest.UserWith(t, plane, access.In("", clusterWide...).Beyond(missing))
	t.Setenv("KUBECONFIG", exampletest.KubeconfigAs(t, plane, user))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // without the check, the program would run on
	defer cancel()

	exampletest.RequireLacks(t, run(ctx, exampletest.ManagerOptions()), missing)
}
