package controlplane

import "os"

const slowVariable = "RBACKIT_SLOW_TESTS"

// SkipUnlessSlow skips a heavy test unless RBACKIT_SLOW_TESTS is true, and under -short. Give the test the prefix TestSlow, by
// which `.ci/run slow` finds it.
func SkipUnlessSlow(t TB) {
	t.Helper()
	SkipIfShort(t)
	if os.Getenv(slowVariable) != "true" {
		t.Skip("this test is slow: set " + slowVariable + "=true to run it")
	}
}
