package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	restRounds = 5
	// restTime is long enough for a pass of a few milliseconds to pay its share of garbage collection.
	restTime = 200 * time.Millisecond
)

// situation is a row: how to time one operator whose Set is complete.
type situation struct {
	name string
	time func(context.Context, *operator) (pass, error)
}

func measureRest(ctx context.Context, c *cluster) error {
	return compareAtRest(ctx, c, rbacShape(), []situation{{"At rest", timeSteady}})
}

func measureDeployments(ctx context.Context, c *cluster) error {
	return compareAtRest(ctx, c, deploymentShape(), []situation{
		{"At rest", timeSteady},
		{"First pass after status updates", timeAfterStatusUpdates},
		{"First pass after a restart", timeAfterRestart},
		{"The same, if another Set came first", timeAfterRestartAndAnotherSet},
	})
}

func compareAtRest(ctx context.Context, c *cluster, s shape, situations []situation) error {
	peers := libraries()
	var operators []*operator
	for _, p := range peers {
		o, err := c.newOperator(ctx, p, s, setSize)
		if err != nil {
			return err
		}
		operators = append(operators, o)
	}
	if err := inParallel(operators, func(o *operator) error { return o.calls.sync(ctx) }); err != nil {
		return err
	}
	printPeerHeader(fmt.Sprintf("%s, %d", s.name, setSize*len(s.kinds)), peers)
	for _, situation := range situations {
		byPeer := make([]passes, len(operators))
		for range restRounds {
			for i, o := range operators {
				p, err := situation.time(ctx, o)
				if err != nil {
					return fmt.Errorf("%s: %s: %w", situation.name, o.peer.name, err)
				}
				byPeer[i] = append(byPeer[i], p)
			}
		}
		printComparison(situation.name, byPeer)
	}
	return nil
}

func timeSteady(ctx context.Context, o *operator) (pass, error) { return o.timeAtRest(ctx, restTime) }

func timeAfterRestart(ctx context.Context, o *operator) (pass, error) {
	if err := o.restart(ctx); err != nil {
		return pass{}, err
	}
	return o.timeAtRest(ctx, 0)
}

// timeAfterRestartAndAnotherSet is what a restart costs each Set but the first, which pays for the lists of the whole process.
func timeAfterRestartAndAnotherSet(ctx context.Context, o *operator) (pass, error) {
	if err := o.restart(ctx); err != nil {
		return pass{}, err
	}
	if o.calls.syncAnother != nil {
		if err := o.calls.syncAnother(ctx); err != nil {
			return pass{}, err
		}
	}
	return o.timeAtRest(ctx, 0)
}

// timeAfterStatusUpdates plays the Deployment controller, which does not run here. Each member gets a new
// resourceVersion, so a peer cannot go by having seen it before.
func timeAfterStatusUpdates(ctx context.Context, o *operator) (pass, error) {
	admin := o.cluster.admin
	var list appsv1.DeploymentList
	if err := admin.List(ctx, &list, client.InNamespace(o.owner.Namespace)); err != nil {
		return pass{}, err
	}
	err := inParallel(list.Items, func(deployment appsv1.Deployment) error {
		deployment.Status.ObservedGeneration = deployment.Generation
		deployment.Status.Replicas++
		return admin.Status().Update(ctx, &deployment, client.FieldOwner("kube-controller-manager"))
	})
	if err != nil {
		return pass{}, err
	}
	return o.timeAtRest(ctx, 0)
}
