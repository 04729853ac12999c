package syncer

import (
	"cmp"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
)

// State is all that one Sync, Finalize or sweep knows.
type State struct {
	// Set is what is wanted. A Finalize has one without members, and a sweep also without a Holder.
	*Set
	// listsIn reports whether clean-up covers a namespace.
	listsIn func(namespace string) bool
	// hasPolicies says that some member has policies. Then all are judged: a binding goes with its denied role.
	hasPolicies bool
	// mayHoldBindings is false if no role of the Set can have a binding of the Set's.
	mayHoldBindings bool

	// takeovers and retentions protect kept members. releases are sorted, and unwanted holds those that prune.
	takeovers, retentions []*Call
	releases              []*Call
	unwanted              map[kinds.Key]*Call
	// gaps is what could not be listed. Its Bindings is also set if a binding stays whose role is not known.
	gaps inventory.Gaps

	// journal holds the Outcome of each Step that is taken at most once, and is not a part of its Call's own.
	journal map[entry]Outcome
	// followUps come before any phase's steps, and turns holds the Calls that have had theirs since the last report.
	followUps []Step
	turns     []*Call
	// reported holds the Calls that have been, other than added members.
	reported []*Call

	// ownerErr is why nothing more may be written: the copy of the owner is stale, or may be.
	ownerErr   error
	ownerStale bool
	finalizer  finalizerState
	// operator is nil unless the server has said who that is.
	operator *authenticationv1.UserInfo

	// hasDeniedAccount says that a policy has refused a ServiceAccount, and lostSubject that a binding is written without it.
	hasDeniedAccount bool
	lostSubject      map[*Call]error
	// postponed says, by namespace, how urgent a release must be to go ahead after a member's transient failure.
	postponed map[string]urgency
	// successors holds a member that could not be created, and may be the new name of any unwanted object of its kind there.
	successors map[kindIn]*Call
	// inputs holds those of each workload with RestartOnChange, and digestKeys a new key for each Secret among them.
	inputs     map[*Call][]input
	digestKeys map[*Call]*plan.DigestKey
	// neededRoles are those of the bindings that could not be released.
	neededRoles sets.Set[kinds.Key]
}

// kindIn is a kind in one namespace.
type kindIn struct {
	kind      kinds.ID
	namespace string
}

// entry names a Step in the journal.
type entry struct {
	call   *Call
	action Action
}

func newState(set *Set, listsIn func(string) bool) *State {
	return &State{
		Set: set, listsIn: listsIn, turns: make([]*Call, 0, len(set.members)),
		hasPolicies:     slices.ContainsFunc(set.members, func(m *Call) bool { return len(m.Options.Policies) > 0 }),
		mayHoldBindings: slices.ContainsFunc(set.Managed, (*kinds.Kind).IsBinding),
		unwanted:        map[kinds.Key]*Call{}, successors: map[kindIn]*Call{}, neededRoles: sets.New[kinds.Key](),
		journal: map[entry]Outcome{}, lostSubject: map[*Call]error{}, postponed: map[string]urgency{},
	}
}

// addHeld notes an object that the holder may hold. It is a member's, or else it is to be released.
func (s *State) addHeld(k managedKind, item inventory.Item) {
	key := k.KeyOf(item.Key)
	if m := s.byKey[key]; m != nil {
		if m.found != notFound {
			return
		}
		m.found, m.seen = foundHeld, item.Listed
		if item.Source == inventory.Cache && k.SameForm(m.Kind) {
			m.found = foundInCache
		}
		return
	}
	if s.unwanted[key] == nil {
		c := &Call{Intent: prune, Kind: k.Kind.Kind, Key: item.Key, Options: k.options, Holder: s.Holder, found: foundHeld, seen: item.Listed}
		c.Live = item.Source == inventory.Server || k.Unmanaged
		s.unwanted[key] = c
		s.addRelease(c)
	}
}

// isSync is false for a Finalize and a sweep.
func (s *State) isSync() bool { return s.Holder != nil && s.Holder.InSet() }

// addRelease gives c its Request. sortReleases must follow.
func (s *State) addRelease(c *Call) {
	c.Request = NewRelease(c, c.target())
	s.releases = append(s.releases, c)
	s.mayHoldBindings = s.mayHoldBindings || c.Kind.IsBinding()
}

func (s *State) sortReleases() { slices.SortStableFunc(s.releases, compareReleases) }

func compareReleases(a, b *Call) int {
	return cmp.Or(cmp.Compare(rankOf(a.Kind), rankOf(b.Kind)), cmp.Compare(a.Kind.GVK.Kind, b.Kind.GVK.Kind),
		cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
}

// outcome returns that of a Step in the journal. c is nil for one about the operator.
func (s *State) outcome(c *Call, action Action) (_ Outcome, taken bool) {
	o, taken := s.journal[entry{c, action}]
	return o, taken
}

func (s *State) hasTaken(c *Call, action Action) bool {
	_, taken := s.outcome(c, action)
	return taken
}

// canReach is false for a member that no request can be about.
func (s *State) canReach(c *Call) bool {
	return c.Kind.CheckKey(c.Key) == nil && s.listsIn(c.Key.Namespace)
}

// Next returns the steps of phase, unless others are more pressing.
func (s *State) Next(phase Phase) []Step {
	switch {
	case len(s.followUps) > 0:
		return s.followUps
	case s.ownerErr != nil:
		return refuseMembers(s)
	}
	return phase(s)
}

// takeEnded returns the Calls to report after a phase, in the order of their turns.
func (s *State) takeEnded() []*Call {
	ended := slices.DeleteFunc(s.turns, func(c *Call) bool { return c.status < done || c.status == ignored })
	s.turns = s.turns[:0]
	if len(ended) > 0 && ended[0].Intent == collect { // the owners of one object have had their turns in separate rounds
		slices.SortStableFunc(ended, compareReleases)
	}
	for _, c := range ended {
		if c.Intent != Ensure {
			s.reported = append(s.reported, c)
		}
	}
	return ended
}
