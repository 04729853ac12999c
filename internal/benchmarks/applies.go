package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
)

const applyRounds = 5

// measureApplies compares the writes of Deployments with the least that an operator could send.
func measureApplies(ctx context.Context, c *cluster) error {
	peers := []peer{bareApplyPeer(), clientApplyPeer(), rbackitPeer(concurrency)}
	first, change := make([]passes, len(peers)), make([]passes, len(peers))
	for range applyRounds {
		for i, p := range peers {
			created, changed, err := timeApplies(ctx, c, p)
			if err != nil {
				return err
			}
			first[i], change[i] = append(first[i], created), append(change[i], changed)
		}
	}
	printPeerHeader(fmt.Sprintf("Deployments, %d", setSize), peers)
	printOverFloor("First Sync", first)
	printOverFloor("Changing every image", change)
	return nil
}

// timeApplies times a new operator as it makes its Deployments, and then as it gives each another image.
func timeApplies(ctx context.Context, c *cluster, p peer) (first, change pass, err error) {
	o, err := c.newOperator(ctx, p, deploymentShape(), setSize)
	if err != nil {
		return pass{}, pass{}, err
	}
	defer o.stop()
	first, err = o.timeChange(ctx, o.calls.sync, o.desired)
	if err != nil {
		return pass{}, pass{}, fmt.Errorf("first Sync: %w", err)
	}

	o.desired = o.shape.members(o.owner.Namespace, setSize)
	for _, desired := range o.desired {
		desired.(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Image = "example.com/pipeline:2.0"
	}
	if o.calls.reload != nil {
		if err := o.calls.reload(); err != nil {
			return pass{}, pass{}, err
		}
	}
	change, err = o.timeChange(ctx, o.calls.sync, o.desired)
	if err != nil {
		return pass{}, pass{}, fmt.Errorf("changing every image: %w", err)
	}
	return first, change, nil
}

// printOverFloor prints rows of time, requests and memory, each also as a multiple of the first peer's.
func printOverFloor(work string, peers []passes) {
	row := func(title string, value func(pass) float64, format func(float64) string) {
		floor := value(peers[0].median())
		cells := []string{title, format(floor)}
		for _, p := range peers[1:] {
			cells = append(cells, fmt.Sprintf("%s (%s×)", format(value(p.median())), rounded(value(p.median())/floor)))
		}
		printRow(cells...)
	}
	row(work, func(p pass) float64 { return p.seconds }, duration)
	row("… requests", func(p pass) float64 { return p.requests }, func(n float64) string { return fmt.Sprintf("%.4g", n) })
	row("… allocated for each Deployment", func(p pass) float64 { return p.allocated / setSize }, func(bytes float64) string { return rounded(bytes/1e3) + " kB" })
}
