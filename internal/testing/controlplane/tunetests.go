package controlplane

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strconv"
)

// TuneTests is for the TestMain of a package whose tests share a control plane. They mostly wait for it, so more of them run
// at once than a small machine has cores, unless -parallel is given. It also trades memory for less garbage collection.
func TuneTests() {
	debug.SetGCPercent(400)
	if !flag.Parsed() {
		flag.Parse()
	}
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given {
		_ = flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))) // every test binary has this flag
	}
}
