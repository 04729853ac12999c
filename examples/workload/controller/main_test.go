package controller_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

// Set once, before the tests.
var (
	plane *controlplane.ControlPlane
	admin client.Client
	// asOperator has the permissions that config/ grants, and no more.
	asOperator *rest.Config
)

func TestMain(m *testing.M) {
	if controlplane.Short() {
		return // these tests need a server
	}
	controlplane.TuneTests()
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	ctrl.SetLogger(logr.Discard())
	if plane, err = controlplane.Start(ctx, controlplane.Options{CRDPaths: []string{"../config/crd"}}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()

	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	if admin, err = client.New(plane.Config(), client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if asOperator, err = exampletest.Install(ctx, plane, "../config"); err != nil {
		return err
	}
	m.Run()
	return nil
}
