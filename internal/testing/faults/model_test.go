package faults_test

import (
	"flag"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

var (
	operations = flag.Int64("operations", 1800, "the least number of calls that the model test makes")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first run")
	// A tenant's call is a Sync of several members through a webhook, and costs as much as several of the others.
	tenantPercent = flag.Int("tenants", 15, "the percentage of calls that are made in the namespace with a webhook")
	keepers       = flag.Int("keepers", 3, "the number of reconcile keys with generated values, retained objects and upgrades")
	onlyKeepers   = flag.Bool("only-keepers", false, "make no calls but the keepers'")
	deployers     = flag.Int("deployers", 2, "the number of reconcile keys with Deployments that are applied")
	onlyDeployers = flag.Bool("only-deployers", false, "make no calls but the deployers'")
	stewards      = flag.Int("stewards", 3, "the number of reconcile keys with policies, retention by default and orphan deletions")
	onlyStewards  = flag.Bool("only-stewards", false, "make no calls but the stewards'")
)

// Calls of each actor in a run. A long test makes long runs, or it would spend half its time between them.
const shortRun, longRun = 50, 250

// The subtests share a server, and look at all goroutines, so they run one after another.
func TestModel(t *testing.T) {
	controlplane.SkipIfShort(t)
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, plane.Stop()) }()
	admin, err := client.New(plane.Config(), client.Options{})
	require.NoError(t, err)

	t.Run("what is acknowledged stays true under faults", func(t *testing.T) {
		s := &scenario{plane: plane, admin: admin, steps: shortRun, tenantPercent: *tenantPercent, keepers: *keepers, deployers: *deployers, stewards: *stewards}
		switch {
		case *onlyKeepers:
			s.withoutActors, s.deployers, s.stewards = true, 0, 0
		case *onlyDeployers:
			s.withoutActors, s.keepers, s.stewards = true, 0, 0
		case *onlyStewards:
			s.withoutActors, s.keepers, s.deployers = true, 0, 0
		}
		seed := *firstSeed
		if *operations > 10_000 {
			s.steps = longRun
		}
		for ; s.operations.Load() < *operations; seed++ {
			require.NoError(t, s.play(t, seed), "seed %d", seed)
			t.Logf("seed %d holds: %d operations so far", seed, s.operations.Load())
		}
		assert.Positive(t, s.failed.Load())
		calls := s.operations.Load() - s.keepersCalls.Load() - s.deployersCalls.Load() - s.stewardsCalls.Load()
		failed := s.failed.Load() - s.keepersFailed.Load() - s.deployersFailed.Load() - s.stewardsFailed.Load()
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

		// A rare path may not have come up yet. One that further runs do not reach either is no longer exercised.
		s.keepers, s.withoutActors, s.steps = 0, true, shortRun
		var missing []string
		for last := seed + 30; ; seed++ {
			ofDeployers, ofStewards := s.applies.missing(rolloutPaths()), s.estates.missing(estatePaths(plane.HasControllers()))
			if len(ofDeployers) == 0 || s.deployers == 0 {
				s.deployers, ofDeployers = 0, nil
			}
			if len(ofStewards) == 0 || s.stewards == 0 {
				s.stewards, ofStewards = 0, nil
			}
			if missing = slices.Concat(ofDeployers, ofStewards); len(missing) == 0 || seed == last {
				break
			}
			t.Logf("seed %d is for the paths %q", seed, missing)
			require.NoError(t, s.play(t, seed), "seed %d, with %d deployers and %d stewards only", seed, s.deployers, s.stewards)
		}
		assert.Empty(t, missing, "the deployers and stewards must take each path")
		t.Logf("%d calls of the deployers, of which %d failed, before seed %d: %v", s.deployersCalls.Load(), s.deployersFailed.Load(), seed, &s.applies)
		t.Logf("%d calls of the stewards, of which %d failed: %v", s.stewardsCalls.Load(), s.stewardsFailed.Load(), &s.estates)
	})

	lock := regexp.MustCompile(`\{"op":"replace","path":"/metadata/resourceVersion","value":"\d+"\},`)
	const lostUpdate = "lost what was acknowledged|something foreign|nobody asked|result is untrue|grows"
	for _, loss := range []struct {
		safeguard string
		scenario  *scenario
		symptom   string
	}{
		{"the lock", &scenario{tamper: func(body []byte) []byte { return lock.ReplaceAll(body, nil) }}, lostUpdate},
		{"the memory of own writes", &scenario{forgetful: true}, lostUpdate},
		{
			"revocation by a call that fails",
			&scenario{tenantPercent: 100, wrap: func(c client.Client) client.Client { return allOrNothing{c, admin} }},
			`still binds .*, whom nobody wants`,
		},
		{
			"the check of the server's reply",
			&scenario{tenantPercent: 100, wrap: func(c client.Client) client.Client { return echoing{c} }},
			`result is untrue: .*CAPITALISED|grows: .*capitalised`,
		},
		{
			"the finalizer where garbage collection is not enough",
			&scenario{tenantPercent: 100, wrap: func(c client.Client) client.Client { return unguarded{c} }},
			`outlives its owner .*(finalizer example.com|owner run-)`,
		},
		{
			"InitialData among replicas",
			&scenario{keepers: 3, withoutActors: true, wrap: func(c client.Client) client.Client { return lastWins{c} }},
			`the generated \w+ was overwritten`,
		},
		{
			"Retain",
			&scenario{keepers: 3, withoutActors: true, wrap: func(c client.Client) client.Client { return discarding{c} }},
			`is retained.*, and was deleted`,
		},
		{
			"retention by default, in a release",
			&scenario{stewards: 3, withoutActors: true, wrap: func(c client.Client) client.Client { return discarding{c} }},
			`-(password|password-afar|volume)\} cannot be made again.*, and was deleted`,
		},
		{
			"retention by default, to the garbage collector",
			&scenario{stewards: 3, withoutActors: true, stewardsDefault: ensure.Disposable()},
			`-(password|volume)\} cannot be made again.*, and has an ownerReference`,
		},
		{
			"a namespace's consent",
			&scenario{stewards: 3, withoutActors: true, wrap: func(c client.Client) client.Client { return presuming{c} }},
			`is denied, and (has gained|was not revoked)`,
		},
	} {
		t.Run("it notices the loss of "+loss.safeguard, func(t *testing.T) {
			s := loss.scenario
			s.plane, s.admin, s.steps = plane, admin, shortRun
			// A run ends at its first violation, which may be a side effect of the loss and not its symptom.
			symptom := regexp.MustCompile(loss.symptom)
			for seed := uint64(1); seed <= 30; seed++ {
				if violation := s.play(t, seed); violation != nil {
					t.Logf("after %d operations: %v", s.operations.Load(), violation)
					if symptom.MatchString(violation.Error()) {
						return
					}
				}
			}
			t.Errorf("no run has shown the symptom %q", symptom)
		})
	}

	t.Run("it stays true while the server restarts", func(t *testing.T) {
		s := &scenario{plane: plane, admin: admin, steps: shortRun, tenantPercent: *tenantPercent, keepers: *keepers, deployers: *deployers, stewards: *stewards}
		s.midway = func() { assert.NoError(t, plane.RestartAPIServer()) }
		require.NoError(t, s.play(t, *firstSeed))
	})
}
