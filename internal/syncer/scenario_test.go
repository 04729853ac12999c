package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// The rules of order are tables of scenarios. This file takes a State through its phases, world_test.go answers the steps
// without a client, and items_test.go has the objects.

// scenario is one rule: given what is stored, the members and the failures, these are the steps.
type scenario struct {
	stored, members items
	fails           failures
	policy          access.Policy

	run    run
	dryRun bool
	// finalizer is that of the owner, which by default needs none.
	finalizer finalizerState
	// ownerIsReplaced says that the server has another owner of that name.
	ownerIsReplaced, ownerIsClusterScoped bool
	// operatorIsUnknown says that the server does not tell that the operator is the user "operator".
	operatorIsUnknown bool
	// arrange changes the State before its first phase.
	arrange func(*State)
	// after changes the world after the round that has this line.
	after map[string]func(*world)

	// want has a line for each round. It leaves out the writes that find nothing to do.
	want rounds
	// ends has the Result of some of the objects, and after a colon a part of its error. The release of a denied member
	// is named like "denied Role r".
	ends results
	// summaryErr is a part of the errors that are no object's. If it is empty, there must be none.
	summaryErr string
}

type (
	scenarios map[string]scenario
	rounds    []string
	results   map[string]string
	// failures are by the start of a step's line, as "create Role r". One for "read Role r" fails every step about that object.
	failures map[string]error
)

// run says who takes the phases.
type run uint8

const (
	aSync run = iota
	aFinalize
	// aSweep finds the owners of all stored objects gone.
	aSweep
)

// Of these failures, only busy is transient.
func forbidden() error { return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")) }
func overQuota() error {
	return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("exceeded quota: pods"))
}
func busy() error { return apierrors.NewTooManyRequests("busy", 0) }

// answering is a policy that gives err for the named objects.
func answering(err error, names ...string) access.Policy {
	return func(_ context.Context, r access.Request) error {
		k, _ := kinds.BuiltInOf(r.Object)
		if k != nil && slices.Contains(names, nameOfKey(k.KeyOf(client.ObjectKeyFromObject(r.Object)))) {
			return err
		}
		return nil
	}
}

func denying(names ...string) access.Policy { return answering(access.ErrDenied, names...) }

// denyingBindingsOf is a policy that denies a binding whose Role has verb.
func denyingBindingsOf(verb string) access.Policy {
	return func(ctx context.Context, r access.Request) error {
		bound, err := r.Role(ctx)
		if role, ok := bound.(*rbacv1.Role); ok && slices.Contains(role.Rules[0].Verbs, verb) {
			return access.ErrDenied
		}
		return err
	}
}

func (all scenarios) check(t *testing.T) {
	t.Parallel()
	for name, sc := range all {
		t.Run(name, sc.check)
	}
}

func (sc scenario) check(t *testing.T) {
	w := newWorld(t, &sc)
	s := w.state
	phases := map[run][]Phase{aSync: syncPhases(), aFinalize: slices.Concat([]Phase{checkOwner}, releasePhases()), aSweep: releasePhases()}

	var transcript rounds
	reported := map[string]*Call{}
	for _, phase := range phases[sc.run] {
		for round := 0; ; round++ {
			require.Less(t, round, 50, "the phase does not end: %q", transcript)
			steps := askTwice(t, s, phase)
			if len(steps) == 0 {
				break
			}
			outcomes, line := w.run(steps)
			s.Record(steps, outcomes)
			if line != "" {
				transcript = append(transcript, line)
			}
			if change := sc.after[line]; change != nil {
				change(w)
			}
		}
		for _, c := range s.takeEnded() {
			require.NotContains(t, reported, resultName(c), "it is reported twice")
			reported[resultName(c)] = c
		}
	}

	assert.Equal(t, sc.want, transcript)
	for _, m := range s.members {
		assert.True(t, m.Intent == Keep || reported[resultName(m)] == m, "%s has no Result", m.name())
	}
	for _, c := range s.releases {
		assert.True(t, c.hasEnded() || s.ownerErr != nil, "the release of %s has had no turn", c.name())
	}
	for name, want := range sc.ends {
		checkResult(t, name, want, reported[name])
	}
	if err := errors.Join(s.summary().Errs...); sc.summaryErr == "" {
		assert.NoError(t, err)
	} else {
		assert.ErrorContains(t, err, sc.summaryErr)
	}
}

// askTwice checks, in every round of every scenario, that a phase is pure and that no two of its steps are about one object.
func askTwice(t *testing.T, s *State, phase Phase) []Step {
	before := snapshotOf(s)
	steps := s.Next(phase)
	// Not require.Equal, whose diff of all that a State points to would take minutes.
	isRepeatable, isUnchanged := reflect.DeepEqual(steps, s.Next(phase)), reflect.DeepEqual(before, snapshotOf(s))
	require.True(t, isRepeatable, "the phase gives other steps when it is asked again")
	require.True(t, isUnchanged, "the phase has changed the State")

	objects := sets.New[kinds.Key]()
	for _, step := range steps {
		if step.Call != nil {
			require.False(t, objects.Has(step.Call.objectKey()), "two steps of one round are about %s", step.Call.name())
			objects.Insert(step.Call.objectKey())
		}
	}
	return steps
}

type snapshot struct {
	state State
	calls []Call
}

func snapshotOf(s *State) snapshot {
	copied := snapshot{state: *s}
	copied.state.journal, copied.state.postponed = maps.Clone(s.journal), maps.Clone(s.postponed)
	copied.state.lostSubject, copied.state.neededRoles = maps.Clone(s.lostSubject), s.neededRoles.Clone()
	copied.state.listsIn = nil // functions are never equal
	for _, c := range slices.Concat(s.members, s.takeovers, s.retentions, s.releases) {
		copied.calls = append(copied.calls, *c)
	}
	return copied
}

func resultName(c *Call) string {
	name := nameOfKey(c.objectKey())
	switch c.Intent {
	case revoke:
		return "denied " + name
	case protect:
		return "kept " + name
	case collect:
		return c.Holder.Owner.Name + "'s " + name
	}
	return name
}

// checkResult takes nil for a Call that was not reported.
func checkResult(t *testing.T, name, want string, c *Call) {
	wantOperation, wantErr, _ := strings.Cut(want, ": ")
	if c == nil {
		assert.Equal(t, "unreported", wantOperation, name)
		return
	}
	o := &c.Outcome
	operation := map[writer.Effect]string{
		writer.Unchanged: "Unchanged", writer.Created: "Created", writer.Patched: "Patched", writer.Recreated: "Recreated", writer.Deleted: "Deleted",
	}[o.Effect]
	switch {
	case o.Failed():
		operation = "Failed"
	case o.Err != nil:
		operation = "Skipped"
	}
	assert.Equal(t, wantOperation, operation, "%s: %v", name, o.Err)
	if wantErr != "" {
		assert.ErrorContains(t, o.Err, wantErr, name)
	}
}

// holderOf returns the Holder of a Set of the named owner, which by default is the scenario's own.
func (sc *scenario) holderOf(name string, uid types.UID) *plan.Holder {
	name = cmp.Or(name, "owner")
	owner := ownership.Ref{Group: "x.io", Kind: "Backup", Namespace: home, Name: name, UID: cmp.Or(uid, types.UID("uid-of-"+name))}
	if sc.ownerIsClusterScoped {
		owner.Namespace = ""
	}
	h := plan.NewHolder("manager", owner, "")
	h.Version, h.Scope, h.ScopeHash, h.ChecksUID = "v1", ownership.DefaultScope, claim.Hash(ownership.DefaultScope), true
	return h
}

// withDefaults returns o with the options of the Set.
func (sc *scenario) withDefaults(o Options) *Options {
	o.Scheme, o.DryRun = scheme.Scheme, sc.dryRun
	if sc.policy != nil {
		o.Policies = []access.Policy{sc.policy}
	}
	return &o
}

// callOf does the work of package ensure.
func (sc *scenario) callOf(i item, h *plan.Holder) *Call {
	o := sc.withDefaults(i.options)
	c := &Call{Intent: i.intent, Kind: i.kind, Key: i.key().Object, Options: o, Holder: h}
	if i.fault != 0 {
		c.Refusal = errs.Errorf(errs.ErrInvalid, "it is refused")
	}
	owning := plan.Ownership{Shared: o.Shared, Retain: o.Retain, Disposable: o.Disposable, Foreign: o.Foreign}
	pruning := plan.Prune{Stale: true, Exact: o.Exact}
	switch {
	case i.intent == Keep || i.fault == notUnderstood:
		c.Request = &plan.Retain{Target: c.target(), Ownership: owning}
	case o.MetadataOnly:
		c.Desired, c.Request = i.obj, &plan.Metadata{Target: c.target(), Desired: i.obj, Ownership: owning, Prune: pruning}
	default:
		request := &plan.Ensure{Target: c.target(), Desired: i.obj, Ownership: owning, Prune: pruning, Recreate: o.Recreate}
		if i.kind.Form != kinds.BuiltIn {
			request.MergeWith = mergePodSpec
		}
		c.Desired, c.Request = i.obj, request
	}
	return c
}

// mergePodSpec leaves a stored account where none is desired.
func mergePodSpec(live, desired client.Object) error {
	if p, ok := live.(*corev1.Pod); ok {
		wanted := desired.(*corev1.Pod).Spec
		p.Spec.Volumes, p.Spec.ServiceAccountName = wanted.Volumes, cmp.Or(wanted.ServiceAccountName, p.Spec.ServiceAccountName)
	}
	return nil
}

// newState returns the State before the first phase, as Sync, Finalize or Sweep would make it of the stored objects.
func (sc *scenario) newState(stored map[kinds.Key]client.Object) *State {
	set := &Set{Options: sc.withDefaults(Options{}), byKey: map[kinds.Key]*Call{}, Managed: kinds.AllBuiltIn()}
	if sc.run != aSweep {
		set.Holder = sc.holderOf("", "")
		set.Holder.AdoptControlled = []kinds.ID{kinds.RoleBinding.ID}
	}
	if sc.run == aFinalize {
		set.Holder.Scope = ""
	}
	if sc.run == aSync && slices.ContainsFunc(sc.stored, func(i item) bool { return i.owner == "former" }) {
		set.Holder.Formers = []*plan.Holder{sc.holderOf("former", "")}
	}
	for _, i := range sc.members {
		set.Define(i.obj)
		m := set.Add(sc.callOf(i, set.Holder))
		if i.duplicate != nil {
			set.Contradict(m, sc.callOf(*i.duplicate, set.Holder))
		}
	}

	s := newState(set, func(namespace string) bool { return namespace != "uncovered" })
	for _, i := range sc.stored {
		sc.list(s, i, stored[i.key()])
	}
	s.sortReleases()
	s.finalizer = sc.finalizer
	if sc.run == aSync {
		s.addProtections()
	}
	if sc.arrange != nil {
		sc.arrange(s)
	}
	return s
}

// list does the work of the inventory.
func (sc *scenario) list(s *State, i item, stored client.Object) {
	key := i.key().Object
	if sc.run == aSweep {
		h := sc.holderOf(i.owner, "")
		h.Scope = ""
		s.addRelease(&Call{Intent: collect, Kind: i.kind, Key: key, Options: s.Options, Holder: h, Live: true, seen: stored})
		return
	}
	found := inventory.Item{Key: key, Listed: object.Copy(stored), Source: inventory.Cache}
	switch i.listing {
	case listsMetadata:
		found.Listed, found.Source = meta.AsPartialObjectMetadata(stored), inventory.Server
	case listsKey:
		found.Listed, found.Source = nil, inventory.Memory
	case listsNothing:
		return
	}
	if s.Holder.MayHold(stored) || s.Holder.Controls(stored) {
		s.addHeld(newManagedKind(i.kind, s.Options), found)
	}
}

// unlistable arranges that the list of a kind has failed.
func unlistable(k *kinds.Kind) func(*State) {
	return func(s *State) {
		err := fmt.Errorf("%s: cannot list", k.GVK.Kind)
		s.gaps.Errs = append(s.gaps.Errs, err)
		if k.IsBinding() {
			s.gaps.Bindings = err
		}
	}
}

// incomplete arranges that a member could not be identified.
func incomplete(s *State) { s.Incomplete = true }
