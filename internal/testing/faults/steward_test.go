package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/retry"
)

const (
	stewardPrefix  = "steward"
	stewardManager = "steward"
)

// steward is a reconcile key that relies on the defaults for its data, and on policies for its grants. Like a deployer it has
// one process at a time, so no write of rbackit's lands between its calls. The garbage collector's may.
type steward struct {
	supervisor
	// Consent is read from the server, so that the model knows each answer. With flaky, a policy sometimes cannot tell.
	reliable, flaky client.Reader
	// generation counts its owners. Each has new names, or the garbage collector would race with the next one's Sync.
	generation int
	ownerPlace place
	owner      client.Object
	estate     estate
	// consents says, by namespace, whether it has the label that lets this steward in.
	consents map[string]bool
	// orphaned says that the owner was deleted with --cascade=orphan.
	orphaned bool
	// settled says that the last call has left nothing to do.
	settled bool
	// unseen says that the cache may lack a write of an earlier process or a third party, so that a call may rightly miss it.
	unseen bool

	// stored is the members as they were last read.
	stored map[place]client.Object
	// fates is what may become of each object with data, of former owners too.
	fates map[identity]fate
	// copies is the objects to which a third party has copied a claim, as it has left them.
	copies map[place]client.Object
}

// identity tells an object from a later one of the same name.
type identity struct {
	place
	uid types.UID
}

// review is a steward's Sync or Finalize.
type review struct {
	// owner is the copy that the call was given. With stale, that is from before an orphan deletion.
	owner           client.Object
	uncached, stale bool

	results []ensure.Result
	err     error
	// interrupted says that it crashed or was cancelled.
	interrupted bool
}

// disturbed reports whether the call may have stopped anywhere.
func (c *review) disturbed() bool { return c.interrupted || mentionsFault(c.err) }

func (c *review) finalizes() bool { return c.owner.GetDeletionTimestamp() != nil }

func (r *run) newSteward(name string, replicas []*replica, random *rand.Rand) *steward {
	s := &steward{
		supervisor: supervisor{actor: &actor{run: r, name: name, random: random}, replicas: replicas},
		consents:   map[string]bool{}, fates: map[identity]fate{}, copies: map[place]client.Object{},
	}
	s.reliable = r.admin
	if r.wrap != nil {
		s.reliable = r.wrap(r.admin)
	}
	s.setConsent(r.keepersNamespace, true)
	s.setConsent(r.namespace, true)
	s.restart()
	s.startGeneration()
	return s
}

func (s *steward) startGeneration() {
	s.generation++
	s.ownerPlace = place{"ConfigMap", fmt.Sprint(s.name, "-", s.generation)}
	s.owner, s.estate, s.stored = s.living(s.ownerPlace), newEstate(s.ownerPlace.name), map[place]client.Object{}
	s.orphaned, s.settled, s.unseen = false, false, false
}

// restart replaces the steward's process. Its new cache may be behind what the last one has written.
func (s *steward) restart() {
	config, cached := s.replaceProcess("/namespaces/")
	flaky, err := s.cachedClient(config, nil)
	s.report(err)
	s.flaky, s.unseen = flaky, true
	s.process.rbac = ensure.New(cached, stewardManager, ensure.Manages(estateKinds()...), ensure.InNamespaces(s.namespace, s.keepersNamespace),
		ensure.Concurrency(s.process.concurrency), s.stewardsDefault)
}

// step lets others act, and changes what the steward wants or deletes its owner. Then it reconciles.
func (s *steward) step() {
	isNew := len(s.stored) == 0
	switch {
	case s.owner.GetDeletionTimestamp() != nil:
	case !isNew && s.chance(5):
		s.endOwner()
	default:
		s.meddle()
		s.estate = s.editedEstate(isNew)
	}
	if !s.readOwner() {
		return
	}
	if s.chance(12) {
		p := s.process
		p.arm(1+s.random.IntN(4), func() { p.dead.Store(true) })
	}
	ctx, cancel := s.impatientContext(s.ctx)
	defer cancel()
	c := &review{owner: s.owner, uncached: s.chance(2)}
	s.countedCall(ctx, c)
	if c.finalizes() {
		s.readOwner() // at once, before the garbage collector can hide what Finalize has left
	}
}

func (s *steward) hasFinalizer(owner client.Object) bool {
	return slices.Contains(owner.GetFinalizers(), s.process.rbac.FinalizerName())
}

func (s *steward) countedCall(ctx context.Context, c *review) {
	s.call(ctx, c)
	s.countStewards(c.err)
	s.estates.addThoseTaken(map[string]bool{judgedInFull: s.settled})
}

// call syncs the estate, which finalizes an owner that is being deleted, and judges the outcome.
func (s *steward) call(ctx context.Context, c *review) {
	if s.orphaned {
		s.readOrphans()
	}
	p, namespaces := s.process, s.reliable
	if s.chance(5) {
		namespaces = s.flaky
	}
	consents := func(_ client.Object, namespace *corev1.Namespace) bool { return namespace.Labels[s.name] != "" }
	rbac := p.rbac.With(only(c.uncached, ensure.Uncached(estateKinds()...)), s.maybe(6, ensure.Retry(retry.Policy{Attempts: 1 + s.random.IntN(3)})),
		ensure.Allow(access.Namespaces(namespaces, consents), access.AtMost(s.ceiling()...)))
	c.results, c.err = s.setOf(rbac, c.owner.DeepCopyObject().(client.Object)).Sync(ctx)
	c.interrupted = ctx.Err() != nil || p.dead.Load()
	if c.interrupted {
		p.stop()
	}
	p.endCall()
	s.report(s.judge(c))
	if c.interrupted {
		s.restart()
	}
}

// readOwner reports whether the owner is still there for the operator. If not, it checks what is left, and starts the next
// generation.
func (s *steward) readOwner() bool {
	owner := s.read(s.ownerPlace)
	awaitsOnlyOrphaning := owner != nil && s.owner.GetDeletionTimestamp() != nil && !s.hasFinalizer(owner)
	if owner != nil && !awaitsOnlyOrphaning {
		s.owner = owner
		return true
	}
	s.report(s.checkBuried())
	s.startGeneration()
	return false
}

// reconcile repeats the last call on a calm network, from a cache, which must catch up in the end.
func (s *steward) reconcile() error {
	if !s.readOwner() || len(s.stored) == 0 {
		return nil
	}
	c := &review{owner: s.owner}
	s.call(s.ctx, c)
	if c.disturbed() {
		return s.withEvents(c.err)
	}
	if c.finalizes() {
		return errors.New(s.name + " has yet to see its owner go")
	}
	return s.withEvents(s.checkDone(c))
}

// relent ends all that keeps a member from being judged as it is wanted. Denials stay: they too must come to rest.
func (s *steward) relent() {
	s.estate.unnamed = false
	for i := range s.estate.assets {
		s.estate.assets[i].quirk = plain
	}
}
