package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
)

// findings is what one reconcile has to say, for each condition.
type findings struct{ objects, accounts, credentials problems }

// problems is why a condition is false. The first gives the reason.
type problems struct {
	reason   string
	messages []string
}

func (p *problems) add(reason, message string) {
	p.reason, p.messages = cmp.Or(p.reason, reason), append(p.messages, message)
}

func (f *findings) addResults(results []ensure.Result, syncErr error) {
	copies := slices.DeleteFunc(slices.Clone(results), func(r ensure.Result) bool { return r.Kind != "Secret" })
	f.objects.addCondition(ensure.Condition(v1alpha1.Synced, results, syncErr))
	f.credentials.addCondition(ensure.Condition(v1alpha1.CredentialsDelivered, copies, nil))
}

// addCondition adds a false condition of the library's, under one of the reasons that a Workload documents.
func (p *problems) addCondition(condition metav1.Condition) {
	if condition.Status == metav1.ConditionFalse {
		reasons := map[string]string{"NotOwned": "NameTaken", "Terminating": "Terminating"}
		p.add(cmp.Or(reasons[condition.Reason], "Failed"), condition.Message)
	}
}

func (p *problems) condition(conditionType string, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "AsExpected", ObservedGeneration: generation}
	if p.reason != "" {
		condition.Status, condition.Reason = metav1.ConditionFalse, p.reason
		// The server refuses a message of more than 32,768 characters.
		condition.Message = fmt.Sprintf("%.32000s", strings.Join(slices.Sorted(slices.Values(p.messages)), "; "))
	}
	return condition
}

func (r *Reconciler) updateStatus(ctx context.Context, workload *v1alpha1.Workload, found *findings) error {
	changed := false
	for _, condition := range []metav1.Condition{
		found.objects.condition(v1alpha1.Synced, workload.Generation),
		found.accounts.condition(v1alpha1.ServiceAccountsFound, workload.Generation),
		found.credentials.condition(v1alpha1.CredentialsDelivered, workload.Generation),
	} {
		changed = meta.SetStatusCondition(&workload.Status.Conditions, condition) || changed
	}
	if !changed {
		return nil
	}
	err := r.client.Status().Update(ctx, workload)
	if apierrors.IsConflict(err) {
		return nil // a newer Workload is on its way to the cache, and will be reconciled
	}
	return client.IgnoreNotFound(err)
}
