package controlplane

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type verdict struct{ skipped, failed string }

func (*verdict) Helper()             {}
func (v *verdict) Skip(args ...any)  { v.skipped = fmt.Sprint(args...) }
func (v *verdict) Fatal(args ...any) { v.failed = fmt.Sprint(args...) }

func TestRequireControllersSkipsForAUserAndFailsInCI(t *testing.T) {
	var user, ci, complete verdict
	t.Setenv("CI", "")
	(&ControlPlane{}).RequireControllers(&user)
	t.Setenv("CI", "true")
	(&ControlPlane{}).RequireControllers(&ci)
	(&ControlPlane{programs: programs{controllerManager: "there"}}).RequireControllers(&complete)

	assert.Contains(t, user.skipped, "needs kube-controller-manager")
	assert.Empty(t, user.failed)
	assert.Equal(t, verdict{failed: user.skipped}, ci)
	assert.Zero(t, complete)
}

func TestARoleThatIsHalfAggregatedIsNotReady(t *testing.T) {
	labels := map[string]string{"aggregate": "true"}
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}},
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
	}
	roles := []rbacv1.ClusterRole{
		{Rules: rules[:1], AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: labels}}}},
		{Rules: rules, ObjectMeta: metav1.ObjectMeta{Labels: labels}},
	}
	assert.ErrorContains(t, checkAggregated(roles), "lacks the rules")

	roles[0].Rules = rules
	assert.NoError(t, checkAggregated(roles))
}
