package faults_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/ensure"
)

// The rules for a deployer's Deployments.

// transition is what became of one workload in a call.
type transition struct {
	workload
	// result is the zero value if the call has not mentioned it.
	result ensure.Result
	// before and after are nil if there was no such object.
	before, after *appsv1.Deployment
}

func survived(before, after *appsv1.Deployment) bool {
	return before != nil && after != nil && before.UID == after.UID
}

// damaged returns the harm between two versions of a Deployment, either of which may be nil. Versions may have been skipped.
func damaged(before, after *appsv1.Deployment) error {
	if isStrangersDeployment(after) && len(reservedKeys(after)) > 0 {
		return fmt.Errorf("%s is a stranger's, and was taken: it is %s", after.Name, describeDeployment(after))
	}
	if !survived(before, after) {
		return nil
	}
	lost := additionsTo(before).Difference(additionsTo(after))
	if after.DeletionTimestamp != nil {
		lost.Delete("finalizer")
	}
	var harm string
	switch {
	case isStrangersDeployment(before) && before.ResourceVersion != after.ResourceVersion:
		harm = "is a stranger's, and was written"
	case lost.Len() > 0:
		harm = fmt.Sprintf("has lost the additions %q", sets.List(lost))
	case replicasOf(before) != 1 && replicasOf(after) == 1:
		harm = "has had its replicas reset"
	default:
		return nil
	}
	return fmt.Errorf("%s %s: %s became %s", after.Name, harm, describeDeployment(before), describeDeployment(after))
}

// judge reads the Deployments, and returns the first rule that a call has broken.
func (d *deployer) judge(c *rollout) error {
	d.remember("a call by %v (finalizing %v, uncached %v, dry %v, interrupted %v, concurrency %d, %+v, unseen %v): %q", d.edition,
		d.finalizing(), c.uncached, c.dry, c.interrupted, d.process.concurrency, c.traffic, d.unseen.UnsortedList(), fmt.Sprint(c.err))
	var breaches []error
	if c.traffic.mostAtOnce > d.process.concurrency && !c.interrupted {
		breaches = append(breaches, fmt.Errorf("%d writes at once, with Concurrency(%d)", c.traffic.mostAtOnce, d.process.concurrency))
	}
	d.applies.noteRollout(c, d.process.concurrency)
	for _, w := range d.workloads {
		t := transition{workload: w, before: d.stored[w.at], after: d.readDeployment(w.at)}
		t.wanted = w.wanted && !d.finalizing()
		if results := d.resultsAt(w.at, c.results); len(results) > 0 {
			t.result = results[len(results)-1]
		}
		d.stored[w.at] = t.after
		d.remember("\t%+v: %q, leaving %s", t.workload, t.result, describeDeployment(t.after))
		breaches = append(breaches, damaged(t.before, t.after))
		if c.traffic.trapped && c.usurped == w.at {
			d.unseen.Insert(w.at)
			d.applies.addThoseTaken(map[string]bool{lostItsName: t.wanted && isStrangersDeployment(t.after)})
			continue
		}
		breaches = append(breaches, checkKept(c, t), checkReplicas(c, t))
		if !c.dry {
			breaches = append(breaches, d.checkOutcome(c, t))
		}
		if c.traffic.trapped { // the autoscaler may have come after the write
			d.unseen.Insert(w.at)
		}
	}
	return cmp.Or(breaches...)
}

// checkKept holds whatever a call has met: an object goes only if it is unwanted, or has to be recreated.
func checkKept(c *rollout, t transition) error {
	if c.dry && (t.before == nil) != (t.after == nil) || c.dry && !contentOf(t.before).Equal(contentOf(t.after)) {
		return fmt.Errorf("%v was changed by a dry run", t.at)
	}
	if t.before == nil || survived(t.before, t.after) && t.after.DeletionTimestamp.Equal(t.before.DeletionTimestamp) {
		return nil
	}
	switch {
	case isStrangersDeployment(t.before):
		return fmt.Errorf("%v is a stranger's, and was deleted", t.at)
	case c.dry:
		return fmt.Errorf("%v was deleted by a dry run", t.at)
	case t.wanted && (!t.recreate || trackOf(t.before) == t.track):
		return fmt.Errorf("%v is wanted, and has not kept its UID", t.at)
	}
	return nil
}

// checkReplicas holds whatever a call has met: only the autoscaler changes replicas that are left to others.
func checkReplicas(c *rollout, t transition) error {
	if t.replicas != 0 || !survived(t.before, t.after) {
		return nil
	}
	before, after := replicasOf(t.before), replicasOf(t.after)
	if autoscaled := c.traffic.trapped && after >= leastAutoscaled; before != after && !autoscaled {
		return fmt.Errorf("%v has had its replicas changed from %d to %d, although they are unset", t.at, before, after)
	}
	return nil
}

// checkOutcome holds a member to what its Result says, if the call could know the stored object.
func (d *deployer) checkOutcome(c *rollout, t transition) error {
	err := t.result.Err
	if err == nil && t.result.Changed() {
		d.unseen.Delete(t.at) // the write was locked, and the Ensurer remembers it
	}
	informed := c.uncached || !d.unseen.Has(t.at)
	// A Result without an error is a promise, even if another member has met a fault. Silence is none.
	acknowledged := err == nil && (t.result.Operation != "" || !c.disturbed())
	switch {
	case !informed:
		return nil
	case acknowledged:
		d.applies.noteStored(t, d.edition)
		return cmp.Or(d.checkDone(t.workload, t.after), checkDeleted(t))
	case err == nil || c.disturbed():
		return nil
	case !t.wanted && t.result.Operation == ensure.Skipped && d.awaitsSuccessor(c, err):
		return nil
	}
	d.applies.noteRefused(t)
	return checkRefused(t)
}

// awaitsSuccessor reports whether the reason for which a release waits names a workload that could not be created.
func (d *deployer) awaitsSuccessor(c *rollout, reason error) bool {
	for _, w := range d.workloads {
		results := d.resultsAt(w.at, c.results)
		failed := w.wanted && len(results) > 0 && results[0].Operation == ensure.Failed
		if failed && strings.Contains(reason.Error(), w.at.name+" could not be created") {
			return !isHeld(d.readDeployment(w.at)) || !c.uncached && d.unseen.Has(w.at)
		}
	}
	return false
}

// checkDone expects all that w wants and nothing that it has dropped, under one claim of the current edition.
func (d *deployer) checkDone(w workload, stored *appsv1.Deployment) error {
	if !w.wanted || d.finalizing() {
		if isHeld(stored) {
			return fmt.Errorf("%v is not wanted, and was not pruned", w.at)
		}
		return nil
	}
	wanted := contentOf(d.deployment(w))
	if !wanted.Equal(contentOf(stored)) || w.replicas != 0 && w.replicas != replicasOf(stored) {
		return fmt.Errorf("%v should have %q and %d replicas, and is %s", w.at, sets.List(wanted), w.replicas, describeDeployment(stored))
	}
	claims := claimsOn(stored)
	if len(claims) != 1 || claims[0].Owner.UID != d.owner.GetUID() || (edition{claims[0].Manager, claims[0].Scope}) != d.edition {
		return fmt.Errorf("%v should be held by %v alone, and has the claims %v", w.at, d.edition, claims)
	}
	const ofOneHolder = 4 // the label that all claimed objects have, the claim's label and annotation, and the hash
	if keys := reservedKeys(stored); len(keys) > ofOneHolder {
		return fmt.Errorf("%v has keys of a former holder among %q", w.at, keys)
	}
	return nil
}

// checkDeleted does not let a release get away with taking the claim off.
func checkDeleted(t transition) error {
	if !t.wanted && isHeld(t.before) && t.after != nil && t.after.DeletionTimestamp == nil {
		return fmt.Errorf("%v was released, and not deleted", t.at)
	}
	return nil
}

// checkRefused expects a cause for a lasting error, and the object's content as it was.
func checkRefused(t transition) error {
	err := t.result.Err
	// A finalizer that comes during a recreate keeps the old object.
	encumbered := t.after != nil && len(t.after.Finalizers) > 0
	switch {
	case errors.Is(err, ensure.ErrNotOwned) && isStrangersDeployment(t.before):
	case errors.Is(err, ensure.ErrTerminating) && t.after != nil && t.after.DeletionTimestamp != nil:
	case t.wanted && t.image == string(banned) && strings.Contains(err.Error(), denial):
	case errors.Is(err, ensure.ErrImmutable) && t.before != nil && trackOf(t.before) != t.track && (!t.recreate || encumbered):
	default:
		return fmt.Errorf("%v failed for no fault of its own: %w", t.at, err)
	}
	if !contentOf(t.before).Equal(contentOf(t.after)) {
		return fmt.Errorf("%v was refused, and not left as it was", t.at)
	}
	return nil
}

// checkBuried follows the end of an owner. Without a finalizer, it may leave what the garbage collector will delete.
func (d *deployer) checkBuried(at place, left *appsv1.Deployment) error {
	if isStrangersDeployment(d.stored[at]) && !survived(d.stored[at], left) {
		return fmt.Errorf("%v is a stranger's, and went with the owner", at)
	}
	if isHeld(d.stored[at]) {
		d.applies.add(lostItsOwner)
	}
	if !isHeld(left) {
		return nil
	}
	if d.finalizing() || len(left.OwnerReferences) != 1 || !metav1.IsControlledBy(left, d.owner) {
		return fmt.Errorf("%v outlives its owner: it is %s", at, describeDeployment(left))
	}
	return nil
}

// isHeld reports whether obj, which may be nil, has a claim and is not being deleted.
func isHeld(obj *appsv1.Deployment) bool {
	return obj != nil && obj.DeletionTimestamp == nil && len(claimsOn(obj)) > 0
}
