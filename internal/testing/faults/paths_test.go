package faults_test

import (
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"

	"github.com/rbackit/rbackit/ensure"
)

// The paths that the deployers must take, or their rules have had nothing to judge.
const (
	wasCreated       = "created"
	wasPruned        = "pruned"
	wasRecreated     = "recreated"
	wasAdopted       = "adopted from a legacy manager"
	wasInherited     = "taken over from a former manager"
	wasAtRest        = "at rest"
	droppedField     = "field dropped"
	mendedDrift      = "drift mended"
	leftReplicas     = "replicas handed over"
	keptAutoscaled   = "autoscaled replicas kept"
	keptAddition     = "kept the "
	refusedStranger  = "stranger's refused"
	refusedSelector  = "selector refused"
	refusedByWebhook = "denied by admission"
	lostItsOwner     = "owner gone"
	lostItsName      = "name taken during a call"
	wasInterrupted   = "interrupted"
	wroteInTurn      = "writes in turn"
	wroteAtOnce      = "writes at once"
)

func rolloutPaths() []string {
	return []string{
		wasCreated, wasPruned, wasRecreated, wasAdopted, wasInherited, wasAtRest, droppedField, mendedDrift, leftReplicas,
		keptAutoscaled, keptAddition + "sidecar", keptAddition + "restart", keptAddition + "finalizer",
		refusedStranger, refusedSelector, refusedByWebhook, lostItsOwner, lostItsName,
		wasInterrupted, wroteInTurn, wroteAtOnce,
	}
}

// missing returns the paths that have not been counted yet.
func (c *coverage) missing(paths []string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return c.events[path] > 0 })
}

func (c *coverage) addThoseTaken(paths map[string]bool) {
	for path := range keysThatHold(paths) {
		c.add(path)
	}
}

func (c *coverage) noteRollout(call *rollout, concurrency int) {
	c.addThoseTaken(map[string]bool{
		wasInterrupted: call.interrupted && call.traffic.writes > 0,
		wroteInTurn:    concurrency == 1 && call.traffic.writes > 1,
		wroteAtOnce:    !call.interrupted && call.traffic.mostAtOnce > 1,
	})
}

// noteStored counts an acknowledged write by what it has done to the stored object.
func (c *coverage) noteStored(t transition, by edition) {
	if !t.result.Changed() {
		return
	}
	c.addThoseTaken(map[string]bool{
		wasCreated:   t.before == nil && t.after != nil,
		wasPruned:    t.before != nil && t.after == nil,
		wasRecreated: t.before != nil && t.after != nil && t.before.UID != t.after.UID,
	})
	if !t.wanted || !survived(t.before, t.after) {
		return
	}
	claims, replicas := claimsOn(t.before), replicasOf(t.before)
	c.addThoseTaken(map[string]bool{
		wasAdopted:     len(claims) == 0,
		wasInherited:   len(claims) > 0 && claims[0].Manager != by.manager,
		droppedField:   contentOf(t.before).Difference(contentOf(t.after)).HasAny(optionalFields()...),
		mendedDrift:    contentOf(t.before).Has("image drifted"),
		leftReplicas:   t.replicas == 0 && appliesReplicas(t.before, by.manager),
		keptAutoscaled: t.replicas == 0 && replicas >= leastAutoscaled,
	})
	for _, addition := range sets.List(additionsTo(t.before)) {
		c.add(keptAddition + addition)
	}
}

func (c *coverage) noteRefused(t transition) {
	c.addThoseTaken(map[string]bool{
		refusedStranger:  errors.Is(t.result.Err, ensure.ErrNotOwned),
		refusedSelector:  errors.Is(t.result.Err, ensure.ErrImmutable),
		refusedByWebhook: strings.Contains(t.result.Err.Error(), denial),
	})
}

func appliesReplicas(obj *appsv1.Deployment, manager string) bool {
	applied, err := appsv1apply.ExtractDeployment(obj, manager)
	return err == nil && applied.Spec != nil && applied.Spec.Replicas != nil
}
