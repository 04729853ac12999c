package ensure_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/retry"
)

// expectDenial checks that a call failed with a policy's denial, which has no class.
func (w *world) expectDenial(result ensure.Result, err error) {
	w.Helper()
	require.Equal(w, ensure.Failed, result.Operation, result.String())
	assert.True(w, errs.IsDenial(err), err)
	for _, class := range []error{ensure.ErrInvalid, ensure.ErrImmutable, ensure.ErrMissing, ensure.ErrTooLarge, ensure.ErrTerminating} {
		assert.NotErrorIs(w, err, class)
	}
	assert.NotContains(w, err.Error(), "another writer")
}

func TestAWebhooksDenialHasNoClassWhateverItsCode(t *testing.T) {
	w := newWorld(t)
	existing := create(w, binding(w.ns, "existing", "view"))
	answers := map[string]metav1.Status{
		"bad":       {Code: 400},
		"ending":    {Code: 403, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}}},
		"absent":    apierrors.NewNotFound(corev1.Resource("namespaces"), w.ns).ErrStatus,
		"existing":  apierrors.NewNotFound(rbacv1.Resource("rolebindings"), existing.Name).ErrStatus,
		"conflict":  {Code: 409, Reason: metav1.StatusReasonConflict},
		"large":     {Code: 413},
		"immutable": {Code: 422, Reason: metav1.StatusReasonInvalid, Message: "field is immutable"},
		"broken":    {Code: 500, Message: "etcdserver: request is too large"},
	}
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		for _, obj := range []client.Object{r.Object, r.Old} {
			if b, ok := obj.(*rbacv1.RoleBinding); ok {
				return &apierrors.StatusError{ErrStatus: answers[b.Name]}
			}
		}
		return nil
	})
	rbac := newEnsurer(w.uncached(), ensure.Retry(retry.Policy{Attempts: 2}))
	for name, answer := range answers {
		result, err := rbac.Ensure(w.ctx, binding(w.ns, name, "view", user("alice")))
		w.expectDenial(result, err)
		assert.Equal(t, answer.Code == 500, errs.IsTransient(err), err)
	}
	w.expectDenial(rbac.EnsureAbsent(w.ctx, existing))
	assert.True(t, w.exists(existing))
}

func TestAWebhooks409IsNotTakenForARace(t *testing.T) {
	w := newWorld(t)
	old := create(w, binding(w.ns, "old", "view", user("alice")))
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if b, ok := r.Object.(*rbacv1.RoleBinding); ok && b.RoleRef.Name == "edit" {
			return apierrors.NewAlreadyExists(rbacv1.Resource("rolebindings"), b.Name)
		}
		return nil
	})
	rbac := newEnsurer(w.uncached())
	w.expectDenial(rbac.Ensure(w.ctx, binding(w.ns, "new", "edit")))
	assert.Equal(t, []string{"create"}, w.writes(), "it is not retried")

	_, err := rbac.Ensure(w.ctx, binding(w.ns, "old", "edit"), ensure.Recreate())
	assert.True(t, errs.IsDenial(err), err)
	require.True(t, w.exists(old), "the denied dry run does not pass for a successful one")
	assert.Equal(t, old.UID, stored(w, old).UID)
}

func TestAnAdmissionPolicysDenialHasNoClassWhateverItsWords(t *testing.T) {
	w := newWorld(t)
	if meta.IsNoMatchError(server.admin.List(w.ctx, &registrationv1.ValidatingAdmissionPolicyList{})) {
		t.Skip("admission policies are served from Kubernetes 1.30 on")
	}
	var validations []registrationv1.Validation
	reasons := []metav1.StatusReason{metav1.StatusReasonInvalid, metav1.StatusReasonForbidden, metav1.StatusReasonRequestEntityTooLarge}
	for _, reason := range reasons {
		validations = append(validations, registrationv1.Validation{
			Expression: fmt.Sprintf("object.metadata.name != %q", strings.ToLower(string(reason))),
			Message:    "status unknown for quota: this field is immutable", Reason: &reason,
		})
	}
	policy := create(w, &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: named("", w.ns), Spec: registrationv1.ValidatingAdmissionPolicySpec{
		Validations: validations,
		MatchConstraints: &registrationv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: strs{corev1.LabelMetadataName: w.ns}},
			ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}}},
		},
	}})
	defer w.delete(policy)
	defer w.delete(create(w, &registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("", w.ns), Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
	}}))
	w.eventually("the policy is in force", func() bool { return server.admin.Create(w.ctx, secret(w.ns, "invalid", nil), client.DryRunAll) != nil })

	for _, reason := range reasons {
		for _, value := range []string{"other", "ValidatingAdmissionPolicy"} {
			result, err := w.rbac.Ensure(w.ctx, secret(w.ns, strings.ToLower(string(reason)), strs{"k": value}))
			w.expectDenial(result, err)
			assert.Equal(t, reason, apierrors.ReasonForError(err))
			assert.False(t, errs.IsTransient(err), err)
			assert.NotContains(t, err.Error(), value)
		}
	}
}

func TestAChangedSelectorIsErrImmutable(t *testing.T) {
	w := newWorld(t)
	pods := func(app string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
		return &metav1.LabelSelector{MatchLabels: strs{"app": app}}, corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: strs{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "image"}}},
		}
	}
	set, deployment := &appsv1.StatefulSet{ObjectMeta: named(w.ns, "x")}, &appsv1.Deployment{ObjectMeta: named(w.ns, "x")}
	set.Spec.Selector, set.Spec.Template = pods("a")
	deployment.Spec.Selector, deployment.Spec.Template = pods("a")
	rbac := newEnsurer(w.uncached())

	w.expectError(ensure.ErrImmutable)(rbac.Ensure(w.ctx, create(w, set), ensure.MergeWith(func(live, _ *appsv1.StatefulSet) error {
		live.Spec.Selector, live.Spec.Template = pods("b")
		return nil
	})))
	w.expectError(ensure.ErrImmutable)(rbac.Ensure(w.ctx, create(w, deployment), ensure.MergeWith(func(live, _ *appsv1.Deployment) error {
		live.Spec.Selector, live.Spec.Template = pods("b")
		return nil
	})))
	w.expectError(ensure.ErrInvalid)(rbac.Ensure(w.ctx, deployment, ensure.MergeWith(func(live, _ *appsv1.Deployment) error {
		live.Spec.Template.Spec.Containers[0].Name = "field is immutable"
		return nil
	})))
}

func TestARenamedMemberStaysWhileANewQuotaIsNotCounted(t *testing.T) {
	w := newWorld(t)
	rbac, owner := newEnsurer(w.uncached(), ensure.Manages(&corev1.Secret{})), w.owner(w.ns, "owner")
	data := strs{"k": "unknown"} // redaction takes this word out of the server's message
	w.sync(rbac.For(owner).Add(secret(w.ns, "v1", data)))

	// No quota controller runs here, so the status gets its limit and never its usage.
	limit := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("10")}
	quota := create(w, &corev1.ResourceQuota{ObjectMeta: named(w.ns, "new"), Spec: corev1.ResourceQuotaSpec{Hard: limit}})
	quota.Status.Hard = limit
	require.NoError(t, server.admin.Status().Update(w.ctx, quota))
	w.eventually("the quota is in force", func() bool { return server.admin.Create(w.ctx, secret(w.ns, "probe", nil), client.DryRunAll) != nil })

	_, err := rbac.For(owner).Add(secret(w.ns, "v2", data)).Sync(w.ctx)
	assert.True(t, apierrors.IsForbidden(err), err)
	assert.ErrorContains(t, err, "try again")
	assert.True(t, w.exists(secret(w.ns, "v1", nil)))
}

// createsTimeOut is a transport on which no create gets an answer.
type createsTimeOut struct{ next http.RoundTripper }

func (c createsTimeOut) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost {
		return nil, context.DeadlineExceeded
	}
	return c.next.RoundTrip(r)
}

func TestARenamedSecretStaysIfItsValueIsInTheTextOfATimeout(t *testing.T) {
	w := newWorld(t)
	manages, owner, data := ensure.Manages(&corev1.Secret{}), w.owner(w.ns, "owner"), strs{"namespace": w.ns}
	w.sync(newEnsurer(w.uncached(), manages).For(owner).Add(secret(w.ns, "v1", data)))

	config := rest.CopyConfig(server.Config())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return createsTimeOut{next} })
	_, err := newEnsurer(w.connect(config, nil), manages).For(owner).Add(secret(w.ns, "v2", data)).Sync(w.ctx)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "/namespaces/[redacted]/secrets")
	assert.True(t, w.exists(secret(w.ns, "v1", nil)))
}

func TestARefusedEscalationNamesTheVerbThatAllowsIt(t *testing.T) {
	w := newWorld(t)
	rbac := newEnsurer(w.connect(w.operator(ruleIn(rbacv1.GroupName, "get,create", "roles,rolebindings,clusterroles")), nil))
	aggregated := with(clusterRole(w.ns), func(r *rbacv1.ClusterRole) {
		r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: strs{"to": w.ns}}}}
	})
	assert.ErrorContains(t, errorOf(rbac.Ensure(w.ctx, binding(w.ns, "x", "cluster-admin"))), `or the verb "bind"`)
	assert.ErrorContains(t, errorOf(rbac.Ensure(w.ctx, role(w.ns, "x", rule("get", "pods")))), `or the verb "escalate"`)
	assert.ErrorContains(t, errorOf(rbac.Ensure(w.ctx, aggregated)), `the operator the verb "escalate"`)
}

func TestEachDifferentFailureGetsAnEventAndTheSameOneFolds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		owned   bool
		failing func(ns string, variant int) client.Object
	}{
		"on the object": {false, func(ns string, variant int) client.Object {
			return labelled(role(ns, "x"), strs{fmt.Sprint("bad ", variant): ""})
		}},
		"on the owner": {true, func(ns string, variant int) client.Object {
			return labelled(role(ns, "x"), strs{fmt.Sprint("bad ", variant): ""})
		}},
		"without a name": {true, func(ns string, variant int) client.Object {
			return []client.Object{role(ns, ""), account(ns, "")}[variant]
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kubernetes.NewForConfigOrDie(server.Config()).EventsV1()})
			require.NoError(t, broadcaster.StartRecordingToSinkWithContext(w.ctx))
			defer broadcaster.Shutdown()
			rbac := w.rbac.With(ensure.Events(broadcaster.NewRecorder(server.admin.Scheme(), manager)))
			if test.owned {
				rbac = rbac.With(ownedBy(w.owner(w.ns, "owner")))
			}
			// fail returns the stored events, once one more occurrence shows in them.
			occurrences := 0
			fail := func(variant int) []eventsv1.Event {
				w.expectError(ensure.ErrInvalid)(rbac.Ensure(w.ctx, test.failing(w.ns, variant)))
				occurrences++
				var list eventsv1.EventList
				w.eventually("the event is stored", func() bool {
					err := server.admin.List(w.ctx, &list, client.InNamespace(w.ns))
					folded := slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Series != nil })
					return err == nil && (len(list.Items) == occurrences || folded)
				})
				return list.Items
			}
			fail(0)
			require.Len(t, fail(1), 2)
			assert.Len(t, fail(1), 2)
		})
	}
}
