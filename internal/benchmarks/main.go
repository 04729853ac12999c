// Command benchmarks measures rbackit beside the code that it replaces, on a real API server, and prints the tables of
// docs/performance.md. From the root of the repository:
//
//	go run -C internal/benchmarks .
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	only := flag.String("only", "", "run just this part: unchanged, contention, create, namespaces, sync, rest, deployments, applies or scale")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := run(context.Background(), *only, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only, profile string) error {
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	ran := false
	for _, part := range []struct {
		name    string
		measure func(context.Context) error
	}{
		{"unchanged", onBench(measureUnchanged)}, {"contention", onBench(measureContention)},
		{"create", onBench(measureCreate)}, {"namespaces", measureNamespaces},
		{"sync", onCluster(measureSync)}, {"rest", onCluster(measureRest)},
		{"deployments", onCluster(measureDeployments)}, {"applies", onCluster(measureApplies)},
		{"scale", onCluster(measureScale)},
	} {
		if only != "" && only != part.name {
			continue
		}
		ran = true
		fmt.Printf("\n## %s\n\n", part.name)
		if err := part.measure(ctx); err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
	}
	if !ran {
		return fmt.Errorf("there is no part %q: see -help", only)
	}
	return nil
}

func printHeader(columns ...string) {
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
