package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// reconcileStatus brings the configuration's status into line with the ledger.
func (s *syncer) reconcileStatus(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	p, err := s.loadPolicy(ctx)
	// A write on an old version could only conflict, and the newer version's event is on its way.
	if err != nil || !p.active || p.config.ResourceVersion == s.outdatedVersion {
		return reconcile.Result{}, err
	}
	status := p.config.Status.DeepCopy()
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: p.config.Generation}
	if p.invalid != nil {
		ready.Reason, ready.Message = v1alpha1.ReasonInvalidSpec, oneLine(p.invalid)
	} else {
		var namespaces corev1.NamespaceList
		err := s.client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy)
		// Counts from half a sweep would be wrong, and would make every restart write.
		if err != nil || !s.ledger.hasSwept(revisionOf(p.config), namespaces.Items) {
			return reconcile.Result{}, err
		}
		s.ledger.tally(status)
		if len(status.Failures) > 0 {
			ready.Reason, ready.Message = v1alpha1.ReasonSyncFailed, "Something could not be synced: see status.failures"
		} else {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonSynced, "Every selected namespace is synced"
		}
	}
	status.ObservedGeneration = p.config.Generation
	meta.SetStatusCondition(&status.Conditions, ready)
	if equality.Semantic.DeepEqual(*status, p.config.Status) {
		return reconcile.Result{}, nil
	}

	p.config.Status = *status
	return reconcile.Result{}, s.writeStatus(ctx, p.config)
}

func (s *syncer) writeStatus(ctx context.Context, config *v1alpha1.NamespaceSync) error {
	version := config.ResourceVersion
	err := s.client.Status().Update(ctx, config)
	if apierrors.IsConflict(err) || err == nil && config.ResourceVersion != version {
		s.outdatedVersion = version
		return nil
	}
	return client.IgnoreNotFound(err)
}
