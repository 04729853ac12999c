package main

import (
	"context"
	"fmt"
)

// syncRounds is low because a round takes most of a minute: most peers send one request after another.
const syncRounds = 3

// lifetime is the passes of one peer, from making a Set to removing it.
type lifetime struct{ first, prune, finalize passes }

func measureSync(ctx context.Context, c *cluster) error {
	peers := append(libraries(), barePeer())
	lifetimes := make([]lifetime, len(peers))
	for range syncRounds {
		for i, p := range peers {
			if err := lifetimes[i].addRound(ctx, c, p); err != nil {
				return err
			}
		}
	}
	var first, prune, finalize []passes
	for _, l := range lifetimes {
		first, prune, finalize = append(first, l.first), append(prune, l.prune), append(finalize, l.finalize)
	}
	printPeerHeader(fmt.Sprintf("%[1]d accounts, %[1]d roles, %[1]d bindings", setSize), peers)
	printComparison("First Sync", first)
	printComparison("Pruning them all", prune)
	printComparison("Finalize", finalize)

	overBare := func(byPeer []passes) string {
		return rounded(byPeer[0].median().seconds/byPeer[len(byPeer)-1].median().seconds) + "×"
	}
	fmt.Printf("\n%s, as a multiple of bare requests: first Sync %s, pruning %s, Finalize %s\n",
		peers[0].name, overBare(first), overBare(prune), overBare(finalize))
	return nil
}

func (l *lifetime) addRound(ctx context.Context, c *cluster, p peer) error {
	o, err := c.newOperator(ctx, p, rbacShape(), setSize)
	if err != nil {
		return err
	}
	defer o.stop()
	first, err := o.timeChange(ctx, o.calls.sync, o.desired)
	if err != nil {
		return fmt.Errorf("first Sync: %w", err)
	}
	l.first = append(l.first, first)
	if o.calls.prune == nil {
		return nil
	}

	prune, err := o.timeChange(ctx, o.calls.prune, nil)
	if err != nil {
		return fmt.Errorf("pruning: %w", err)
	}
	l.prune = append(l.prune, prune)

	// A peer with one way to delete has just been timed at it.
	finalize := prune
	if o.calls.finalize != nil {
		finalize, err = timeFinalize(ctx, c, p)
		if err != nil {
			return fmt.Errorf("finalizing: %w", err)
		}
	}
	l.finalize = append(l.finalize, finalize)
	return nil
}

// timeFinalize leaves the owner in place, so that the garbage collector does none of the work.
func timeFinalize(ctx context.Context, c *cluster, p peer) (pass, error) {
	// Making the Set is not what is measured, so it is done the quick way.
	o, err := c.newOperator(ctx, rbackitPeer(concurrency), rbacShape(), setSize)
	if err != nil {
		return pass{}, err
	}
	defer func() { o.stop() }()
	if _, err := o.timeChange(ctx, o.calls.sync, o.desired); err != nil {
		return pass{}, err
	}
	o.peer = p
	if err := o.restart(ctx); err != nil {
		return pass{}, err
	}
	return o.timeChange(ctx, o.calls.finalize, nil)
}
