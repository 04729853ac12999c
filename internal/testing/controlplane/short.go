package controlplane

import (
	"flag"
	"testing"
)

// Short reports whether the tests run with -short, which starts no server. Unlike testing.Short, it works in TestMain.
func Short() bool {
	if !flag.Parsed() {
		flag.Parse()
	}
	return testing.Short()
}

// SkipIfShort skips a test that needs a server when the tests run with -short.
func SkipIfShort(t TB) {
	t.Helper()
	if Short() {
		t.Skip("this test needs a server, and -short starts none")
	}
}
