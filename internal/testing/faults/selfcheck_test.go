package faults_test

import (
	"regexp"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// A rule that cannot fail checks nothing. So each subtest takes one safeguard away, and wants the violation that follows.
func TestSlowTheModelNoticesTheLossOf(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	plane, admin := startControlPlane(t)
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
		{"the wait for what a member uses", &scenario{launchers: 1, withoutActors: true, splitsApps: true}, `was written, although it uses`},
		{"the wait for an object to be unused", &scenario{launchers: 1, withoutActors: true, splitsApps: true}, `was deleted while .* used it`},
	} {
		t.Run(loss.safeguard, func(t *testing.T) {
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
}
