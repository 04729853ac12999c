package controller

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// The shared binding is in no Set: a claim and a record for each namespace would not fit. Namespaces and the repair
// write to it without a lock. If one acts on old news, its write enqueues the repair, which therefore has the last word.

// syncSubject adds or removes one namespace's account. synced is how the namespace's Set went.
func (s *syncer) syncSubject(ctx context.Context, p *policy, namespace string, shares bool, synced []ensure.Result) error {
	if wanted, err := s.wantsSharedBinding(ctx, p); !wanted {
		return err
	}
	var err error
	switch subject := accountSubject(namespace); {
	case !shares:
		_, err = s.rbac.RemoveSubjects(ctx, sharedBinding(), []rbacv1.Subject{subject}, ensure.OwnedBy(p.config))
	case slices.ContainsFunc(synced, func(r ensure.Result) bool { return r.Kind == rbacv1.ServiceAccountKind && r.Err == nil }):
		_, err = s.rbac.EnsureClusterRoleBinding(ctx, sharedBinding(subject), ensure.OwnedBy(p.config))
	}
	return err
}

// wantsSharedBinding is false for a role that somebody else made, which could grant anything.
func (s *syncer) wantsSharedBinding(ctx context.Context, p *policy) (bool, error) {
	foreign, err := s.isForeign(ctx, "", interceptorsName, &rbacv1.ClusterRole{})
	return p.active && !foreign && err == nil, err
}

// repairSharedBinding adds all missing accounts in one call, and removes all stale ones in another.
func (s *syncer) repairSharedBinding(ctx context.Context, p *policy) (ensure.Result, error) {
	if wanted, err := s.wantsSharedBinding(ctx, p); err != nil {
		return ensure.Result{}, err
	} else if !wanted {
		_, err := s.rbac.EnsureAbsent(ctx, sharedBinding(), ensure.OwnedBy(p.config))
		return ensure.Result{}, err
	}
	subjects, err := s.syncedAccounts(ctx, p)
	if err != nil {
		return ensure.Result{}, err
	}
	// Removing comes last, for a namespace that went since the list was made.
	result, err := s.rbac.EnsureClusterRoleBinding(ctx, sharedBinding(subjects...), ensure.OwnedBy(p.config))
	return result, errors.Join(err, s.removeStaleSubjects(ctx, p))
}

// syncedAccounts returns the accounts that a namespace's Sync has claimed, and that belong in the shared binding.
func (s *syncer) syncedAccounts(ctx context.Context, p *policy) ([]rbacv1.Subject, error) {
	owner, err := ownership.RefOf(p.config, s.client.Scheme())
	if err != nil {
		return nil, err
	}
	var accounts corev1.ServiceAccountList
	claimed := client.MatchingLabelsSelector{Selector: ownership.Selector(managerName, owner)}
	if err := s.client.List(ctx, &accounts, claimed, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	subjects := make([]rbacv1.Subject, 0, len(accounts.Items))
	for i := range accounts.Items {
		ns, err := s.namespace(ctx, accounts.Items[i].Namespace)
		if err != nil {
			return nil, err
		}
		if p.shares(ns) {
			subjects = append(subjects, accountSubject(ns.Name))
		}
	}
	return subjects, nil
}

// removeStaleSubjects judges each account as the write is made. A list made earlier would lack the namespaces that have
// added themselves since.
func (s *syncer) removeStaleSubjects(ctx context.Context, p *policy) error {
	_, err := s.rbac.RemoveSubjectsFunc(ctx, sharedBinding(), func(subject rbacv1.Subject) bool {
		if subject.Kind != rbacv1.ServiceAccountKind || subject.Name != accountName {
			return false
		}
		ns, err := s.namespace(ctx, subject.Namespace)
		return err == nil && !p.shares(ns)
	}, ensure.OwnedBy(p.config))
	return err
}
