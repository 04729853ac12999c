package controlplane

import (
	"fmt"
	"os"
	"testing"
)

// RunTests is the TestMain of a package whose tests share a control plane. withServer starts that, runs m and stops it.
// With -short, m runs without one.
func RunTests(m *testing.M, withServer func(*testing.M) error) {
	if Short() {
		m.Run()
		return
	}
	TuneTests()
	if err := withServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
