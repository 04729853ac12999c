package faults_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/record"
)

// call is a tenant's Sync or Finalize that has returned.
type call struct {
	spec
	// warned is whether the cache showed an encumbered member before the call.
	warned  bool
	results []ensure.Result
	err     error
}

// disturbed reports whether the call says that it met a fault: a cancellation, no answer, or an answer that is not the
// webhook's. Such a call may have stopped anywhere.
func (c *call) disturbed() bool { return mentionsFault(c.err) }

func mentionsFault(err error) bool {
	if errs.IsTransient(err) {
		return true
	}
	switch err := err.(type) { //nolint:errorlint // this walks the tree, since errors.As stops at the first match
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), mentionsFault)
	case apierrors.APIStatus:
		status := err.Status()
		isInvalid := status.Reason == metav1.StatusReasonInvalid && status.Details != nil
		refusesApply := isInvalid && (status.Details.Kind == "Deployment" || status.Details.Kind == volumeClaim)
		return !strings.Contains(status.Message, denial) && !refusesApply
	case interface{ Unwrap() error }:
		return mentionsFault(err.Unwrap())
	}
	return false
}

// outcome is what became of one member in a call.
type outcome struct {
	member
	results []ensure.Result
	// stored was read after the call. It is nil if there is no such object.
	stored client.Object
}

// err includes the reason of a Skipped member.
func (o outcome) err() (err error) {
	for _, result := range o.results {
		err = errors.Join(err, result.Err)
	}
	return err
}

// judge returns the first rule that a call has broken.
func (t *tenant) judge(c *call) error {
	var outcomes [len(c.members)]outcome
	for i, m := range c.members {
		o := outcome{member: m, results: t.resultsAt(m.at, c.results)}
		// A binding may be stale without a word of it in the results. Of the other kinds, reading what changed is enough.
		if i == theBinding || i == theSharedBinding || slices.ContainsFunc(o.results, ensure.Result.Changed) {
			o.stored = t.read(m.at)
		} else if len(o.results) > 0 {
			o.stored = o.results[0].Object()
		}
		outcomes[i] = o
	}

	var breaches []error
	for _, o := range outcomes {
		breaches = append(breaches, untrue(o.at, o.results, o.stored), t.checkSuccess(o), t.checkMarks(o))
	}
	breaches = append(breaches, t.checkWidening(outcomes[theRole], outcomes[theBinding]), checkService(outcomes[theService], t.owner.GetUID()))
	if !c.disturbed() {
		for i, o := range outcomes {
			// A role waits for its binding's stale subjects to go, or for it to move to another role. A binding waits for its role.
			granted, _ := grantOf(outcomes[theBinding].stored)
			moving := granted == c.members[theRole].at.name && granted != c.members[theBinding].role
			entangled := (i == theRole || i == theBinding) && (!c.members[theRole].sound() || policyOf(outcomes[theBinding].stored) != "" || moving)
			entangled = entangled || i == theRole && c.members[theBinding].quirk == conflicting
			breaches = append(breaches, t.checkRevoked(o), checkFailsAlone(o, entangled))
		}
		t.warned = t.warned || c.warned || slices.ContainsFunc(outcomes[:], t.sawEncumbered)
	}
	const remembered = 6
	t.recent = append(t.recent[max(0, len(t.recent)+1-remembered):],
		fmt.Sprintf("\n\tthe spec: %+v\n\t\tthe results: %q\n\t\tthe binding: %s", c.spec, c.results, describe(outcomes[theBinding].stored)))
	if breach := cmp.Or(breaches...); breach != nil {
		return fmt.Errorf("%w\n\tthe error: %q\n\tthe last calls:%s", breach, fmt.Sprint(c.err), strings.Join(t.recent, ""))
	}
	return nil
}

func describe(obj client.Object) string {
	if obj == nil {
		return "none"
	}
	text := fmt.Sprintf("%q %s", sortedEntries(obj), policyOf(obj))
	for key, value := range obj.GetAnnotations() {
		if strings.HasPrefix(key, record.Prefix) {
			text += " " + value
		}
	}
	return text
}

// sawEncumbered goes by the call's own view, since its cache may be behind a third party's edit.
func (t *tenant) sawEncumbered(o outcome) bool {
	return o.wanted && slices.ContainsFunc(o.results, func(r ensure.Result) bool { return r.Object() != nil && t.encumbered(r.Object()) })
}

// checkSuccess holds a member that reports no error to all that it wanted.
func (t *tenant) checkSuccess(o outcome) error {
	if !o.wanted || len(o.results) == 0 || o.err() != nil {
		return nil
	}
	if missing := entriesOf(t.desired(o.member)).Difference(entriesOf(o.stored)); len(missing) > 0 {
		return fmt.Errorf("%v: the result is untrue: it reports success, but %q is not stored", o.at, sets.List(missing))
	}
	return nil
}

func (t *tenant) checkMarks(o outcome) error {
	// Result.Object may come from a cache that is behind the third party.
	if o.stored == nil || o.at.kind == "Role" && !slices.ContainsFunc(o.results, ensure.Result.Changed) {
		return nil
	}
	if err := t.marks[o.stored.GetUID()].breach(o.at, o.stored); err != nil {
		return fmt.Errorf("something foreign was touched: %w", err)
	}
	return nil
}

// checkRevoked allows a stale subject only if the server refused its removal, and the call said so.
func (t *tenant) checkRevoked(o outcome) error {
	stale := t.stale(o.member, o.stored)
	if len(stale) == 0 || o.untouchable() {
		return nil
	}
	err := o.err()
	saysDenied := err != nil && strings.Contains(err.Error(), errRemoval.Error())
	excused := map[string]bool{
		frozen:      saysDenied,
		undeletable: saysDenied && !o.wanted,
		sticky:      errors.Is(err, ensure.ErrContested),
	}
	if excused[policyOf(o.stored)] {
		return nil
	}
	return fmt.Errorf("%v still binds %q, whom nobody wants; it has %q", o.at, stale, sortedEntries(o.stored))
}

// checkWidening holds even for a disturbed call: a subject on its way out must never get the role's new rules.
func (t *tenant) checkWidening(role, binding outcome) error {
	gainsRule := func(c ensure.Change) bool { return c.Field == "rule" && c.Action == ensure.Added }
	widened := slices.ContainsFunc(role.results, func(r ensure.Result) bool {
		return r.Operation == ensure.Patched && slices.ContainsFunc(r.Changes, gainsRule)
	})
	granted, _ := grantOf(binding.stored)
	if stale := t.stale(binding.member, binding.stored); widened && granted == role.at.name && len(stale) > 0 && !binding.untouchable() {
		return fmt.Errorf("%v gained a rule while it still binds %q, whom nobody wants", role.at, stale)
	}
	return nil
}

// checkFailsAlone expects one Result for each Add, and an error only where there is a cause.
func checkFailsAlone(o outcome, entangled bool) error {
	adds := 1
	switch o.quirk {
	case kept:
		adds = 0
	case twice, conflicting:
		adds = 2
	}
	err := o.err()
	// The stored object may have another roleRef, or wait for a third party's finalizer.
	hasCause := !o.sound() || entangled || errors.Is(err, ensure.ErrImmutable) || errors.Is(err, ensure.ErrTerminating)
	switch {
	case !o.wanted:
	case len(o.results) != adds:
		return fmt.Errorf("%v was added %d times, and has %d results", o.at, adds, len(o.results))
	case err != nil && !hasCause:
		return fmt.Errorf("%v failed for no fault of its own: %w", o.at, err)
	case o.quirk == conflicting && (!errors.Is(err, ensure.ErrInvalid) || slices.ContainsFunc(o.results, ensure.Result.Changed)):
		return fmt.Errorf("%v was added twice with a difference, and was not refused", o.at)
	}
	return nil
}

// checkService looks for the harm that mergeCarelessly could do.
func checkService(o outcome, owner types.UID) error {
	service, ok := o.stored.(*corev1.Service)
	if !ok || !o.wanted || o.err() != nil {
		return nil
	}
	if !sets.KeySet(service.Spec.Selector).Equal(sets.New(o.keys...)) {
		return fmt.Errorf("%v selects %v, and should select by %q", o.at, service.Spec.Selector, o.keys)
	}
	if !collectable(service, owner) {
		return fmt.Errorf("%v has lost its ownerReference", o.at)
	}
	return nil
}

// stale returns the tenant's subjects in stored that m does not want. What admission made of a wanted subject is wanted.
func (t *tenant) stale(m member, stored client.Object) (names []string) {
	var wanted []rbacv1.Subject
	if m.wanted {
		_, wanted = grantOf(t.desired(m))
	}
	_, bound := grantOf(stored)
	for _, s := range bound {
		isWanted := slices.ContainsFunc(wanted, func(w rbacv1.Subject) bool { return strings.EqualFold(w.Name, s.Name) })
		if strings.HasPrefix(s.Name, t.name+"-") && !isWanted {
			names = append(names, s.Name)
		}
	}
	return names
}

// remains returns what obj has that must go with the tenant's owner. An empty role or binding may wait for finalizers.
func (t *tenant) remains(obj client.Object) (left []string) {
	switch obj := obj.(type) {
	case *corev1.Service:
		return []string{exists}
	case *rbacv1.Role:
		for _, rule := range obj.Rules {
			left = append(left, rule.Resources...)
		}
		return left
	}
	return t.stale(member{}, obj)
}
