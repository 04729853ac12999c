package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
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

// conditions joins the findings with what Sync returned.
func (f *findings) conditions(results []ensure.Result, syncErr error) []metav1.Condition {
	copies := slices.DeleteFunc(slices.Clone(results), func(r ensure.Result) bool { return r.Kind != "Secret" })
	f.objects.addCondition(ensure.Condition(v1alpha1.Synced, results, syncErr))
	f.credentials.addCondition(ensure.Condition(v1alpha1.CredentialsDelivered, copies, nil))

	// status.Ready judges no kept member, so it would overlook a component that waits for its account.
	ready := f.objects.condition(v1alpha1.Ready)
	if ready.Status == metav1.ConditionTrue {
		ready = status.Ready(results, syncErr)
	}
	return []metav1.Condition{
		ready,
		f.objects.condition(v1alpha1.Synced),
		f.accounts.condition(v1alpha1.ServiceAccountsFound),
		f.credentials.condition(v1alpha1.CredentialsDelivered),
	}
}

// addCondition adds a false condition of the library's, under one of the reasons that a Workload documents.
func (p *problems) addCondition(condition metav1.Condition) {
	if condition.Status == metav1.ConditionFalse {
		reasons := map[string]string{"NotOwned": "NameTaken", "Terminating": "Terminating"}
		p.add(cmp.Or(reasons[condition.Reason], "Failed"), condition.Message)
	}
}

func (p *problems) condition(conditionType string) metav1.Condition {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "AsExpected"}
	if p.reason != "" {
		condition.Status, condition.Reason = metav1.ConditionFalse, p.reason
		// The server refuses a message of more than 32,768 characters.
		condition.Message = fmt.Sprintf("%.32000s", strings.Join(slices.Sorted(slices.Values(p.messages)), "; "))
	}
	return condition
}
