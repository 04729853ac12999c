package controller_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

// A cluster has one configuration, so the tests take turns on one control plane.
var (
	plane *controlplane.ControlPlane
	// operator has the permissions that config/ ships, and no others.
	operator *rest.Config
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if controlplane.Short() {
		return // these tests need a server
	}
	controlplane.TuneTests()
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if plane, err = controlplane.Start(ctx, controlplane.Options{CRDPaths: []string{"../config/crd"}}); err != nil {
		return 0, err
	}
	defer func() { _ = plane.Stop() }()
	if operator, err = exampletest.Install(ctx, plane, "../config"); err != nil {
		return 0, err
	}
	return m.Run(), nil
}
