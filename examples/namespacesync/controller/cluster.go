package controller

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// reconcileCluster sees to all that is in no namespace.
func (s *syncer) reconcileCluster(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	p, err := s.loadPolicy(ctx)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case p.deleting != nil:
		_, err := s.sets.Finalize(ctx, p.deleting)
		return reconcile.Result{}, err
	case p.invalid != nil:
		return reconcile.Result{}, s.removeStaleSubjects(ctx, p)
	}

	roles := s.sets.For(p.config)
	if p.active {
		roles.Add(interceptorsRole())
	}
	if p.sccBinding {
		roles.Add(sccClusterRole(p.config.Spec.SCC.Default))
	}
	migrationErr := s.migrateParams(ctx, p.config)
	results, rolesErr := roles.Sync(ctx)
	binding, bindingErr := s.repairSharedBinding(ctx, p)

	err = errors.Join(migrationErr, rolesErr, bindingErr)
	s.ledger.record(clusterScope, p, false, errors.Join(skippedAsForeign("", append(results, binding)...), err))
	return reconcile.Result{}, err
}
