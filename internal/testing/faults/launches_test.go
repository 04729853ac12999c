package faults_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// The rules for a launcher's calls: a Deployment waits for what it uses, and what it uses stays.

// judge reads the objects, and returns the first rule that a call has broken.
func (l *launcher) judge(c *launch) error {
	c.before = maps.Clone(l.stored)
	for _, p := range l.app.members() {
		l.stored[p.at] = nil // so that a new place is read too
	}
	l.remember("a call for %v (finalizing %v, uncached %v, interrupted %v, concurrency %d, unseen %v): %q",
		l.app, l.finalizing(), c.uncached, c.interrupted, l.process.concurrency, l.unseen.UnsortedList(), fmt.Sprint(c.err))
	var breaches []error
	for at := range l.stored {
		before, after := c.before[at], l.read(at)
		l.stored[at] = after
		if result := l.resultAt(c, at); result.Operation != "" || before != nil || after != nil {
			l.remember("\t%s: %q (%v), leaving %s", at.name, result.Operation, result.Err, describePart(after))
		}
		if isForeign(before) && l.wasWritten(c, at) {
			breaches = append(breaches, fmt.Errorf("%v is foreign, and was changed or deleted", at))
		}
	}
	if l.finalizing() {
		return cmp.Or(cmp.Or(breaches...), l.checkFinalized(c))
	}
	breaches = append(breaches, l.checkWaited(c), l.checkOrder(c))
	for at := range l.stored {
		breaches = append(breaches, l.checkStays(c, at))
	}
	if !c.disturbed() && (c.uncached || l.unseen.Len() == 0) {
		breaches = append(breaches, l.checkDone(c))
	}
	l.notePaths(c)
	return cmp.Or(breaches...)
}

// resultAt returns the zero value if the call has not mentioned the place.
func (l *launcher) resultAt(c *launch, at place) ensure.Result {
	if results := l.resultsAt(at, c.results); len(results) > 0 {
		return results[len(results)-1]
	}
	return ensure.Result{}
}

// couldKnow reports whether a call could know what was stored at a place.
func (l *launcher) couldKnow(c *launch, at place) bool { return c.uncached || !l.unseen.Has(at) }

func (l *launcher) wasWritten(c *launch, at place) bool {
	return versionOf(c.before[at]) != versionOf(l.stored[at])
}

func (l *launcher) wasDeleted(c *launch, at place) bool {
	return c.before[at] != nil && l.stored[at] == nil
}

func (l *launcher) isAsDesired(p part) bool {
	return describePart(l.stored[p.at]) == describePart(l.desired(p))
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}

// obstacles returns the parts for which the Deployment has to wait: those that have failed, those that are kept and do not
// exist, and a foreign ServiceAccount.
func (l *launcher) obstacles(c *launch) (parts []part) {
	if l.app.stopped || l.app.deployment.quirk == kept {
		return nil
	}
	for _, p := range l.app.used {
		failed := p.quirk != kept && l.resultAt(c, p.at).Operation == ensure.Failed
		absent := p.quirk == kept && l.stored[p.at] == nil && l.couldKnow(c, p.at)
		foreignAccount := p.at.kind == "ServiceAccount" && isForeign(l.stored[p.at]) && l.couldKnow(c, p.at)
		if (failed || absent) && !p.optional || foreignAccount {
			parts = append(parts, p)
		}
	}
	return parts
}

// awaitsSuccessor reports whether the Deployment was added and does not exist, so that another may be its old name.
func (l *launcher) awaitsSuccessor(c *launch) bool {
	p := l.app.deployment
	isAdded := !l.app.stopped && p.quirk != kept
	return isAdded && l.stored[p.at] == nil && l.couldKnow(c, p.at)
}

// checkWaited holds whatever a call has met: the Deployment is neither created nor rolled while there is an obstacle.
func (l *launcher) checkWaited(c *launch) error {
	if at, obstacles := l.app.deployment.at, l.obstacles(c); len(obstacles) > 0 && l.wasWritten(c, at) {
		return fmt.Errorf("%v was written, although it uses %v, which has failed, is absent or is foreign", at, obstacles[0].at)
	}
	return nil
}

// checkOrder does not go by the Results: when the Deployment was written, what it needs was stored as desired already.
func (l *launcher) checkOrder(c *launch) error {
	at := l.app.deployment.at
	if l.app.stopped || l.stored[at] == nil || !l.wasWritten(c, at) {
		return nil
	}
	for _, p := range l.app.used {
		if p.optional || p.quirk == kept || isForeign(l.stored[p.at]) || !l.couldKnow(c, p.at) {
			continue
		}
		order, err := resourceversion.CompareResourceVersion(versionOf(l.stored[p.at]), versionOf(l.stored[at]))
		if err != nil || order > 0 || !l.isAsDesired(p) {
			return fmt.Errorf("%v was written before %v, which it uses", at, p.at)
		}
	}
	return nil
}

// checkStays holds whatever a call has met: it deletes no member, nothing that is in use, and no Deployment whose successor waits.
func (l *launcher) checkStays(c *launch, at place) error {
	if !l.wasDeleted(c, at) {
		return nil
	}
	if l.app.has(at) {
		return fmt.Errorf("%v is a member, and was deleted", at)
	}
	if at.kind == "Deployment" && l.awaitsSuccessor(c) {
		return fmt.Errorf("%v was deleted, although its successor does not exist", at)
	}
	for _, user := range c.usersOfDeleted[at.name] {
		if l.couldKnow(c, user) {
			return fmt.Errorf("%v was deleted while %v used it", at, user)
		}
	}
	return nil
}

// checkDone holds what is stored against all that a Sync wanted, if that met no fault and no stale cache.
func (l *launcher) checkDone(c *launch) error {
	var breaches []error
	for _, p := range l.app.members() {
		switch {
		case p.at.kind == "Deployment" && len(l.obstacles(c)) > 0:
			breaches = append(breaches, l.checkWithheld(c))
		case p.quirk == plain && !isForeign(l.stored[p.at]) && !l.isAsDesired(p):
			breaches = append(breaches, fmt.Errorf("%v had nothing to wait for, and is %s", p.at, describePart(l.stored[p.at])))
		}
	}
	for at, stored := range l.stored {
		if stored != nil && !isForeign(stored) && !l.app.has(at) {
			breaches = append(breaches, l.checkPostponed(c, at))
		}
	}
	return cmp.Or(breaches...)
}

// checkWithheld expects a Result that names an obstacle, unless the Deployment would not have changed anyway.
func (l *launcher) checkWithheld(c *launch) error {
	p := l.app.deployment
	result := l.resultAt(c, p.at)
	if l.isAsDesired(p) {
		if result.Operation != ensure.Unchanged {
			return fmt.Errorf("%v is as desired, and is not Unchanged", p.at)
		}
		return nil
	}
	for _, obstacle := range l.obstacles(c) {
		if !strings.Contains(fmt.Sprint(result.Err), "until "+l.fullName(obstacle.at)+" can be ensured") {
			continue
		}
		// A kept member has no Result to compare with.
		if cause := l.resultAt(c, obstacle.at); obstacle.quirk != kept && result.Operation != cause.Operation {
			return fmt.Errorf("%v is %s, and its cause is %s", p.at, result.Operation, cause.Operation)
		}
		return nil
	}
	return fmt.Errorf("%v is withheld, and its result does not name the cause", p.at)
}

// checkPostponed expects a reason why an unwanted object is still there, and a Result that gives it.
func (l *launcher) checkPostponed(c *launch, at place) error {
	result, users := l.resultAt(c, at), l.usersOf(at)
	namesUser := func(user place) bool { return strings.Contains(fmt.Sprint(result.Err), l.fullName(user)) }
	switch isPredecessor := at.kind == "Deployment" && l.awaitsSuccessor(c); {
	case !isPredecessor && len(users) == 0:
		return fmt.Errorf("%v is neither wanted nor used, and was not pruned", at)
	case result.Operation != ensure.Skipped:
		return fmt.Errorf("%v has to stay, and its release is not Skipped", at)
	case !isPredecessor && !slices.ContainsFunc(users, namesUser):
		return fmt.Errorf("%v is in use, and its result does not say by what", at)
	}
	return nil
}

// checkFinalized expects that nothing has stayed for being in use.
func (l *launcher) checkFinalized(c *launch) error {
	for at, stored := range l.stored {
		if stored != nil && !isForeign(stored) && !c.disturbed() {
			return fmt.Errorf("%v was left by a Finalize that met no fault", at)
		}
		l.launches.addThoseTaken(map[string]bool{finalizedInUse: l.wasDeleted(c, at) && isUsedBy(c.before[l.app.deployment.at], at)})
	}
	return nil
}

// usersOf returns the stored Deployments that use the object at a place.
func (l *launcher) usersOf(at place) []place {
	return slices.DeleteFunc(l.placesOf("Deployment"), func(user place) bool { return !isUsedBy(l.stored[user], at) })
}

// fullName returns the name of a place as errors have it.
func (l *launcher) fullName(at place) string {
	return at.kind + " " + client.ObjectKeyFromObject(l.blank(at)).String()
}
