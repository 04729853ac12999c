// Package status tells whether the objects that a reconciler has ensured are ready, and stores that in their owner's status.
//
//	results, err := rbac.For(backup).Add(config).Add(deployment).Sync(ctx)
//	ready := status.Ready(results, err)
//	return ctrl.Result{}, errors.Join(err, status.Patch(ctx, c, backup, &backup.Status.Conditions, ready))
//
// [Of] judges one object, [Ready] sums up a Sync, and [Patch] stores conditions. Each is of use without the others.
//
// Nothing here waits or polls. Watch the members' kinds, and each change to a member's status reconciles the owner again. A
// predicate that drops such events, as GenerationChangedPredicate does, leaves the condition out of date.
package status
