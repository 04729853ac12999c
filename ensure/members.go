package ensure

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
)

// members turns what a Set was given into the calls of one Sync, and those into Results.
type members struct {
	*Set
	set *syncer.Set
	// calls has one for each of Set.members. unidentified and sameAs hold those that the syncer does not get: a call that names
	// no object, and one that names the same as an earlier call.
	calls        []syncer.Call
	unidentified sets.Set[*syncer.Call]
	sameAs       map[*syncer.Call]*syncer.Call
	// shared holds the Requests that serve more than one call.
	shared map[requestKey]plan.Request
}

// requestKey is all that the Request for a kind with built-in rules depends on, unless it has InitialData.
type requestKey struct {
	settings *settings
	kind     *kinds.Kind
}

func newMembers(s *Set, set *syncer.Set) *members {
	m := &members{
		Set: s, set: set, calls: make([]syncer.Call, len(s.members)),
		unidentified: sets.New[*syncer.Call](), sameAs: map[*syncer.Call]*syncer.Call{}, shared: map[requestKey]plan.Request{},
	}
	for _, given := range s.members {
		set.Define(given.obj)
	}
	for i := range m.calls {
		m.add(i)
	}
	if len(m.sameAs) > 0 {
		m.collapseDuplicates()
	}
	return m
}

func (m *members) add(i int) {
	given, c := &m.members[i], &m.calls[i]
	c.Options, c.Holder = &given.opts.options, m.set.Holder
	if given.keep {
		c.Intent = syncer.Keep
	}
	err := m.ensurer.identify(c, given.obj, m.set)
	if err != nil && errors.Is(err, ErrInvalid) {
		c.Fail(err)
		c.Outcome.Err = fmt.Errorf("member %d of the Set of %s: %w", i+1, c.Holder.Owner, c.Outcome.Err)
		m.unidentified.Insert(c)
		m.set.AddUnidentified(c)
		return
	}
	if err != nil {
		c.Refusal, m.set.Unscoped = err, m.set.Unscoped.Union(sets.New(c.Kind.ID))
	}
	m.setRequest(c, given)
	if first := m.set.Add(c); first != c {
		m.sameAs[c] = first
	}
}

// setRequest gives an identified member its Request, or its Refusal, or both: a binding that may not be written still loses
// its stale subjects.
func (m *members) setRequest(c *syncer.Call, given *added) {
	e, s := m.ensurer, m.settingsOf(given)
	if misplaced := given.opts.given & forWholeSets; misplaced != 0 {
		c.Options, c.Refusal = &s.options, misplaced.misplaced()
	}
	if given.uncopied {
		c.Refusal = cmp.Or(c.Refusal, given.opts.err)
	}
	c.Refusal = cmp.Or(c.Refusal, e.checkNamespace(c), m.set.CheckScope(c.Kind))
	isManaged := m.set.Managed.Find(c.Kind.ID) != nil
	c.Live = !isManaged // a cache would start an informer, for which the operator may have no permission
	switch {
	case c.Refusal != nil || given.keep:
	case !isManaged:
		c.Refusal = errs.Errorf(ErrInvalid, "its kind is not among those given to %s, so it could never be pruned: add it there", manages)
	default:
		if c.Refusal = m.setEnsureRequest(c, s, given.obj); c.Refusal == nil {
			c.Refusal = c.CheckReach()
		}
	}
	if c.Request == nil {
		e.setRetainRequest(c, s)
	}
}

// forWholeSets are the options that cannot be given to one member.
const forWholeSets = ownedBy | dryRun | succeeds | adoptControlled | inNamespaces | concurrency

// settingsOf returns the Set's own, with the member's policies, if the member has one of those.
func (m *members) settingsOf(given *added) *settings {
	if given.opts.given.has(forWholeSets) {
		return m.opts.withPolicies(given.opts)
	}
	return given.opts
}

// setEnsureRequest is that of the Ensurer, but uses an earlier member's Request where that is the same.
func (m *members) setEnsureRequest(c *syncer.Call, s *settings, obj client.Object) (err error) {
	key := requestKey{s, c.Kind}
	if request := m.shared[key]; request != nil {
		if c.Desired, err = c.Kind.Normalise(obj); err == nil {
			c.Request = request
		}
		return err
	}
	err = m.ensurer.setEnsureRequest(c, s, obj)
	hasSetsOptions := s == m.opts && !s.flags.has(initialData|metadataOnly)
	if hasSetsOptions && c.Kind.Form == kinds.BuiltIn {
		m.shared[key] = c.Request
	}
	return err
}

// collapseDuplicates has the first member that names an object stand for the later ones.
func (m *members) collapseDuplicates() {
	settingsOf := map[*syncer.Call]*settings{}
	for i := range m.calls {
		duplicate := &m.calls[i]
		settingsOf[duplicate] = m.settingsOf(&m.members[i])
		first := m.sameAs[duplicate]
		if first == nil {
			continue
		}
		if s := settingsOf[duplicate]; s.given.has(allow) {
			settingsOf[first] = settingsOf[first].withPolicies(settingsOf[first], s)
			first.Options = &settingsOf[first].options
		}
		if wantTheSame(first, duplicate, settingsOf[first], settingsOf[duplicate]) {
			joinMergeFuncs(first, duplicate)
		} else {
			m.set.Contradict(first, duplicate)
		}
	}
}

func wantTheSame(a, b *syncer.Call, ofA, ofB *settings) bool {
	switch {
	case a.Intent == syncer.Keep || b.Intent == syncer.Keep:
		return a.Intent == b.Intent && a.Refusal == nil
	case a.Desired == nil || b.Desired == nil:
		return false
	case !a.Kind.SameForm(b.Kind) || !ofA.wantTheSame(ofB):
		return false
	case a.Kind.Form != kinds.BuiltIn:
		sameRecreate := ofA.given.has(recreate) == ofB.given.has(recreate) // an apply ignores the default
		return sameRecreate && equality.Semantic.DeepEqual(a.Desired, b.Desired)
	}
	first, second := a.Kind.Read(a.Desired), b.Kind.Read(b.Desired)
	return len(fields.Diff(&first, &second)) == 0 && (first.CheckRules() == nil) == (second.CheckRules() == nil)
}

// joinMergeFuncs has both run, since functions cannot be compared.
func joinMergeFuncs(first, duplicate *syncer.Call) {
	own, _ := first.Request.(*plan.Ensure)
	other, _ := duplicate.Request.(*plan.Ensure)
	if own == nil || other == nil || own.MergeWith == nil {
		return
	}
	mergeFirst := own.MergeWith
	own.MergeWith = func(live, desired client.Object) error {
		if err := mergeFirst(live, object.Copy(desired)); err != nil {
			return err
		}
		return other.MergeWith(live, desired)
	}
}

// results returns one for each added member, and reports those that the syncer has not seen. It adds the kept ones to summary.
func (m *members) results(ctx context.Context, summary *syncer.Summary) []Result {
	results := make([]Result, 0, len(m.calls)+len(summary.Kept)+len(summary.Released))
	for i := range m.calls {
		c, reporter := &m.calls[i], &m.members[i].opts.reporter
		if m.unidentified.Has(c) {
			reporter.Report(ctx, c)
		}
		switch first := m.sameAs[c]; {
		case c.Intent == syncer.Keep && m.unidentified.Has(c):
			summary.Kept = append(summary.Kept, c)
		case c.Intent == syncer.Keep:
		case first == nil:
			results = append(results, resultOf(c))
		case first.Intent == syncer.Keep:
			c.Fail(first.Refusal)
			reporter.Report(ctx, c)
			results = append(results, resultOf(c))
		default: // one write is logged once
			results = append(results, resultOf(first))
			for _, observe := range reporter.observers {
				observe(ctx, resultOf(first))
			}
		}
	}
	return results
}
