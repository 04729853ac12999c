package ensure

import (
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
)

// flag is a set of the options that do not apply everywhere.
type flag uint32

const (
	pruneStale flag = 1 << iota
	exact
	additiveRules
	withoutLabels
	withoutAnnotations
	recreate
	updateOnly
	metadataOnly
	dryRun
	mergeWith
	ownedBy
	anchor
	shared
	whenForeign
	withoutFinalizer
	adoptMatching
	manages
	inNamespaces
	initialData
	retain
	succeeds
	adoptControlled
	concurrency
	serverSideApply
	allow
	disposable
	restartOnChange
	// reaching stands for Trust and Reader, which apply everywhere, and change what a clean-up can reach.
	reaching
)

// describe returns the name of the first option in f, and where it applies.
func (f flag) describe() (name, where string) {
	const ensuring, owned = "ensuring an object", "a call with an owner"
	option := [...][2]string{
		{"PruneStale", ensuring},
		{"Exact", "ensuring a whole binding, ServiceAccount, ConfigMap or Secret that is not Shared"},
		{"AdditiveRules", "ensuring a whole role"},
		{"WithoutLabels", ensuring},
		{"WithoutAnnotations", ensuring},
		{"Recreate", "ensuring a whole binding, ConfigMap or Secret, or a kind that is applied, and without InitialData or Retain"},
		{"UpdateOnly", ensuring},
		{"MetadataOnly", ensuring},
		{"DryRun", "a single call or a whole Set"},
		{"MergeWith", "ensuring a whole object of its own type, of a kind without built-in rules"},
		{"OwnedBy", "a call outside a Set"},
		{"Anchor", owned},
		{"Shared", owned},
		{"WhenForeign", owned},
		{"WithoutFinalizer", owned},
		{"AdoptMatching", "For"},
		{"Manages", "New and With"},
		{"InNamespaces", "New"},
		{"InitialData", "ensuring a whole ConfigMap or Secret"},
		{"Retain", "ensuring a whole object with an owner, and not to a binding, whose grant must not outlive its reason"},
		{"Succeeds", "New, With and For"},
		{"AdoptControlled", "For"},
		{"Concurrency", "New, With and For"},
		{"ServerSideApply", "ensuring a whole object of a kind that is applied, and so not of one with built-in rules, since those have lists that an apply would replace whole"},
		{"Allow", "ensuring an object, since no policy holds up a removal"},
		{"Disposable", "ensuring a whole object with an owner, and not to a binding, which is never retained"},
		{"RestartOnChange", "a whole Deployment, StatefulSet or DaemonSet in a Set"},
	}[bits.TrailingZeros32(uint32(f))]
	return "ensure." + option[0], option[1]
}

func (f flag) String() string {
	name, _ := f.describe()
	return name
}

func (f flag) has(other flag) bool { return f&other != 0 }

// misplaced is the error for the first option in f.
func (f flag) misplaced() error {
	name, where := f.describe()
	return errs.Errorf(ErrInvalid, "%s applies only to %s: drop it here", name, where)
}

// settings is the sum of layers of options. Layers share slices, so an option must not append in place.
type settings struct {
	flags flag // of all layers
	given flag // of the last layer
	err   error

	// options has what matters beyond a call's Request. Its Reporter is a copy of reporter.
	options  syncer.Options
	reporter reporter

	withoutLabels, withoutAnnotations []string
	mergers                           []merger
	initialData, formerFieldManagers  []string
	namespaces                        []string
}

// blankSettings returns those that no option has changed.
func blankSettings() *settings {
	s := &settings{options: syncer.Options{Foreign: plan.Refuse}}
	s.reportTo(reporter{})
	return s
}

// refusingSettings returns those of a value that was not made by its constructor.
func refusingSettings(why string) *settings {
	s := blankSettings()
	s.refuse("%s", why)
	return s
}

// with adds a layer to s, whose own given must be zero.
func (s *settings) with(opts []Option) *settings {
	if len(opts) == 0 {
		return s
	}
	layer := *s
	for _, opt := range opts {
		if opt != nil {
			opt(&layer)
		}
	}
	return &layer
}

// withPolicies returns s with the policies of all of sources in place of its own.
func (s *settings) withPolicies(sources ...*settings) *settings {
	changed := *s
	changed.options.Policies, changed.options.ReachPolicies = nil, nil
	for _, source := range sources {
		changed.options.Policies = append(changed.options.Policies, source.options.Policies...)
		changed.options.ReachPolicies = append(changed.options.ReachPolicies, source.options.ReachPolicies...)
	}
	return &changed
}

// choose sets one of two options that exclude each other. It wins over the other as an earlier default.
func (s *settings) choose(option, opposite flag) {
	if s.given.has(opposite) {
		s.refuse("%s and %s exclude each other: drop one", min(option, opposite), max(option, opposite))
	}
	s.flags &^= opposite
	s.set(option)
}

func (s *settings) set(option flag) {
	s.flags |= option
	s.given |= option

	o, has := &s.options, s.flags.has
	o.DryRun, o.WithoutFinalizer, o.MetadataOnly = has(dryRun), has(withoutFinalizer), has(metadataOnly)
	o.PruneStale, o.Exact, o.Recreate, o.RestartOnChange = has(pruneStale), has(exact), has(recreate), has(restartOnChange)
	o.Shared, o.Retain, o.Disposable = has(shared), has(retain), has(disposable)
}

func (s *settings) reportTo(r reporter) {
	s.reporter, s.options.Reporter, s.options.Timed = r, r, len(r.observers) > 0
}

// forbid refuses those of options that the last layer has.
func (s *settings) forbid(options flag) {
	if misplaced := s.given & options; misplaced != 0 && s.err == nil {
		s.err = misplaced.misplaced()
	}
}

// refuse makes every call with these settings fail.
func (s *settings) refuse(format string, args ...any) {
	if s.err == nil {
		s.err = errs.Errorf(ErrInvalid, format, args...)
	}
}

// kinds checks the arguments of an option that takes empty objects.
func (s *settings) kinds(option string, kinds []client.Object) []client.Object {
	if slices.ContainsFunc(kinds, object.IsNil) {
		s.refuse("%s was given nil: pass empty objects, such as &corev1.Secret{}", option)
		return nil
	}
	return kinds
}

// merger is a function given to MergeWith.
type merger struct {
	accepts func(desired client.Object) bool
	merge   plan.MergeFunc
}

// mergeFuncFor returns the last function that was given to MergeWith for the type of desired, or nil.
func (s *settings) mergeFuncFor(desired client.Object) plan.MergeFunc {
	for _, m := range slices.Backward(s.mergers) {
		if m.accepts(desired) {
			return m.merge
		}
	}
	return nil
}

// wantTheSame reports whether two members' options lead to the same object.
func (s *settings) wantTheSame(other *settings) bool {
	// A member always prunes, policies add up, and WhenForeign and ServerSideApply are compared by value.
	const withoutEffect = pruneStale | whenForeign | reaching | allow | serverSideApply
	sameKeys := slices.Equal(s.withoutLabels, other.withoutLabels) && slices.Equal(s.withoutAnnotations, other.withoutAnnotations) &&
		slices.Equal(s.initialData, other.initialData) && slices.Equal(s.formerFieldManagers, other.formerFieldManagers)
	sameOwnership := s.options.Foreign == other.options.Foreign && equality.Semantic.DeepEqual(s.options.Anchor, other.options.Anchor)
	return s.flags&^withoutEffect == other.flags&^withoutEffect && sameKeys && sameOwnership
}
