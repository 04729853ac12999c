package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// server is the control plane that all tests share.
var server struct {
	*controlplane.ControlPlane
	admin  client.Client
	serial atomic.Int64
}

func TestMain(m *testing.M) {
	// Under this name the test binary is the plugin, which saves linking it a second time.
	if filepath.Base(os.Args[0]) == "kubectl-rbackit" {
		main()
	}
	silenceLogs()
	controlplane.RunTests(m, runWithServer)
}

func runWithServer(m *testing.M) (err error) {
	server.ControlPlane, err = controlplane.Start(context.Background(), controlplane.Options{CRDPaths: []string{"testdata/backup.yaml"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if server.admin, err = client.New(server.Config(), client.Options{}); err != nil {
		return err
	}
	m.Run()
	return nil
}
