package faults_test

import (
	"flag"
	"runtime"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

var (
	operations = flag.Int64("operations", 1400, "the least number of calls that the model test makes")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first run")
	// A tenant's call is a Sync of several members through a webhook, and costs as much as several of the others.
	tenantPercent = flag.Int("tenants", 15, "the percentage of calls that are made in the namespace with a webhook")
	keepers       = flag.Int("keepers", 3, "the number of reconcile keys with generated values, retained objects and upgrades")
	onlyKeepers   = flag.Bool("only-keepers", false, "make no calls but the keepers'")
	deployers     = flag.Int("deployers", 2, "the number of reconcile keys with Deployments that are applied")
	onlyDeployers = flag.Bool("only-deployers", false, "make no calls but the deployers'")
	stewards      = flag.Int("stewards", 3, "the number of reconcile keys with policies, retention by default and orphan deletions")
	onlyStewards  = flag.Bool("only-stewards", false, "make no calls but the stewards'")
	launchers     = flag.Int("launchers", 2, "the number of reconcile keys with a Deployment that uses other members")
	onlyLaunchers = flag.Bool("only-launchers", false, "make no calls but the launchers'")
)

// Calls of each actor in a run. A long test makes long runs, or it would spend half its time between them.
const shortRun, longRun = 50, 250

// thoroughOperations is the least number of calls from which a test also wants each path taken.
const thoroughOperations = 1800

func TestMain(m *testing.M) {
	controlplane.TuneTests()
	m.Run()
}

// The tests look at all goroutines, so none of them is parallel.
func TestModel(t *testing.T) {
	controlplane.SkipIfShort(t)
	plane, admin := startControlPlane(t)
	t.Run("what is acknowledged stays true under faults", func(t *testing.T) {
		s := flaggedScenario(plane, admin)
		nextSeed := s.playAtLeast(t, *operations)
		if *operations >= thoroughOperations {
			s.takeEachPath(t, nextSeed)
		}
	})
}

func TestSlowTheModelTakesEachPath(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	s := flaggedScenario(startControlPlane(t))
	s.takeEachPath(t, s.playAtLeast(t, thoroughOperations))
}

func TestSlowTheModelStaysTrueWhileTheServerRestarts(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	s := flaggedScenario(startControlPlane(t))
	s.withoutActors = false // one of them restarts it
	s.midway = func() { assert.NoError(t, s.plane.RestartAPIServer()) }
	require.NoError(t, s.play(t, *firstSeed))
}

func startControlPlane(t *testing.T) (*controlplane.ControlPlane, client.Client) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	admin, err := client.New(plane.Config(), client.Options{})
	require.NoError(t, err)
	return plane, admin
}

// flaggedScenario has the reconcile keys that the flags ask for.
func flaggedScenario(plane *controlplane.ControlPlane, admin client.Client) *scenario {
	s := &scenario{plane: plane, admin: admin, steps: shortRun, tenantPercent: *tenantPercent}
	switch {
	case *onlyKeepers:
		s.withoutActors, s.keepers = true, *keepers
	case *onlyDeployers:
		s.withoutActors, s.deployers = true, *deployers
	case *onlyStewards:
		s.withoutActors, s.stewards = true, *stewards
	case *onlyLaunchers:
		s.withoutActors, s.launchers = true, *launchers
	default:
		s.keepers, s.deployers, s.stewards, s.launchers = *keepers, *deployers, *stewards, *launchers
	}
	return s
}

// playAtLeast makes runs until they add up to that many calls, and returns the next seed.
func (s *scenario) playAtLeast(t *testing.T, operations int64) (seed uint64) {
	if operations > 10_000 {
		s.steps = longRun
	}
	for seed = *firstSeed; s.operations.Load() < operations; seed++ {
		require.NoError(t, s.play(t, seed), "seed %d", seed)
		t.Logf("seed %d holds: %d operations so far", seed, s.operations.Load())
	}
	assert.Positive(t, s.failed.Load())
	calls := s.operations.Load() - s.keepersCalls.Load() - s.deployersCalls.Load() - s.stewardsCalls.Load() - s.launchersCalls.Load()
	failed := s.failed.Load() - s.keepersFailed.Load() - s.deployersFailed.Load() - s.stewardsFailed.Load() - s.launchersFailed.Load()
	if !s.withoutActors {
		assert.Less(t, failed, calls*int64(100+*tenantPercent)/200, "most calls but the tenants' must be acknowledged, or little is checked")
	}
	// A keeper's call makes a dozen requests, so about half of them meet a fault.
	assert.LessOrEqual(t, s.keepersFailed.Load(), s.keepersCalls.Load()*9/10, "some of the keepers' calls must be acknowledged")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	t.Logf("%d runs, %d operations of which %d failed, %d injected faults, %d MB of heap at the end",
		seed-*firstSeed, s.operations.Load(), s.failed.Load(), s.injected.Load(), memory.HeapAlloc>>20)
	t.Logf("%d of the operations were the keepers': %v", s.keepersCalls.Load(), &s.coverage)
	return seed
}

// takeEachPath makes further runs for the paths that have not come up yet. One that these do not reach either is no longer
// exercised.
func (s *scenario) takeEachPath(t *testing.T, seed uint64) {
	s.keepers, s.withoutActors, s.steps = 0, true, shortRun
	var missing []string
	for last := seed + 30; ; seed++ {
		ofDeployers, ofStewards := s.applies.missing(rolloutPaths()), s.estates.missing(estatePaths(s.plane.HasControllers()))
		if len(ofDeployers) == 0 || s.deployers == 0 {
			s.deployers, ofDeployers = 0, nil
		}
		if len(ofStewards) == 0 || s.stewards == 0 {
			s.stewards, ofStewards = 0, nil
		}
		ofLaunchers := s.launches.missing(launchPaths())
		if len(ofLaunchers) == 0 || s.launchers == 0 {
			s.launchers, ofLaunchers = 0, nil
		}
		if missing = slices.Concat(ofDeployers, ofStewards, ofLaunchers); len(missing) == 0 || seed == last {
			break
		}
		t.Logf("seed %d is for the paths %q", seed, missing)
		require.NoError(t, s.play(t, seed), "seed %d, with %d deployers, %d stewards and %d launchers only", seed, s.deployers, s.stewards, s.launchers)
	}
	assert.Empty(t, missing, "the deployers, stewards and launchers must take each path")
	t.Logf("%d calls of the deployers, of which %d failed, before seed %d: %v", s.deployersCalls.Load(), s.deployersFailed.Load(), seed, &s.applies)
	t.Logf("%d calls of the stewards, of which %d failed: %v", s.stewardsCalls.Load(), s.stewardsFailed.Load(), &s.estates)
	t.Logf("%d calls of the launchers, of which %d failed: %v", s.launchersCalls.Load(), s.launchersFailed.Load(), &s.launches)
}
