package main

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/rbackit/rbackit/access"
)

//go:generate controller-gen webhook paths=. output:webhook:dir=config/webhook

// +kubebuilder:webhook:name=grants.minimal.rbackit.example,path=/validate-minimal-rbackit-example-v1alpha1-backup,mutating=false,failurePolicy=fail,sideEffects=None,groups=minimal.rbackit.example,versions=v1alpha1,resources=backups,verbs=create;update,admissionReviewVersions=v1

// addWebhook has mgr refuse a Backup whose author could not have granted its access. main does not call it, since a
// webhook needs a certificate and a Service: see the README.
func addWebhook(mgr ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &Backup{}).WithValidator(grantValidator{newReconciler(mgr.GetClient())}).Complete()
}

type grantValidator struct{ operator *reconciler }

func (v grantValidator) ValidateCreate(ctx context.Context, backup *Backup) (admission.Warnings, error) {
	return nil, v.checkGrant(ctx, backup)
}

func (v grantValidator) ValidateUpdate(ctx context.Context, old, backup *Backup) (admission.Warnings, error) {
	// Whoever changes a label or removes a finalizer grants nothing, and may well not hold what the author did.
	if equality.Semantic.DeepEqual(old.Spec, backup.Spec) {
		return nil, nil
	}
	return nil, v.checkGrant(ctx, backup)
}

func (grantValidator) ValidateDelete(context.Context, *Backup) (admission.Warnings, error) {
	return nil, nil
}

// checkGrant asks about the very Set that the reconciler will sync, so the two cannot drift apart. Any error refuses.
func (v grantValidator) checkGrant(ctx context.Context, backup *Backup) error {
	request, err := admission.RequestFromContext(ctx)
	if err != nil {
		return err
	}
	return access.CheckGrant(ctx, v.operator.client, request.UserInfo, v.operator.setFor(backup).Objects()...)
}
