package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func ExampleCondition() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly"}} // your custom resource
	usersOwn := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "taken"}}
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner, usersOwn).Build(), "backup-operator", ensure.Manages(&corev1.ServiceAccount{}))

	var conditions []metav1.Condition // of its status
	for _, name := range []string{"taken", "taken", "backup", "backup"} {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: name}}
		results, err := rbac.For(owner).Add(account).Sync(context.Background())

		ready := ensure.Condition("Ready", results, err)
		ready.ObservedGeneration = owner.Generation
		if meta.SetStatusCondition(&conditions, ready) { // time to update the status
			fmt.Println(ready.Status, ready.Reason, "-", ready.Message)
		}
	}
	// Output:
	// False NotOwned - ServiceAccount team-a/taken: blocked by an object that is somebody else's
	// True Ensured - All objects are as wanted
}

func failedRole(name string, err error) ensure.Result {
	key := client.ObjectKey{Namespace: "a", Name: name}
	return ensure.Result{Operation: ensure.Failed, Kind: "Role", Key: key, Err: fmt.Errorf("Role %s: %w", key, err)}
}

func TestATrueConditionIsTheSameWhateverWasDone(t *testing.T) {
	want := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Ensured", Message: "All objects are as wanted"}
	assert.Equal(t, want, ensure.Condition("Ready", nil, nil))
	for _, operation := range []ensure.Operation{ensure.Unchanged, ensure.Created, ensure.Patched, ensure.Recreated, ensure.Deleted} {
		result := ensure.Result{Operation: operation, Kind: "Role", Changes: []ensure.Change{{Field: "rule"}}}
		assert.Equal(t, want, ensure.Condition("Ready", []ensure.Result{result}, nil))
	}
}

func TestAFalseConditionIsTheSameForTheSameFailures(t *testing.T) {
	reset := func(port int) error {
		return &url.Error{Op: "Post", URL: "/roles", Err: fmt.Errorf("read tcp 127.0.0.1:%d: connection reset by peer", port)}
	}
	first := []ensure.Result{failedRole("a", reset(40001)), failedRole("c", ensure.ErrNotOwned), failedRole("b", ensure.ErrNotOwned)}
	second := []ensure.Result{first[2], first[1], first[1], failedRole("a", reset(40002)), {Operation: ensure.Created}}
	second[0].Changes = []ensure.Change{{Field: "subject", Key: "User bob", Action: ensure.Removed}}

	want := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NotOwned", Message: "" +
		"Role a/b: blocked by an object that is somebody else's; Role a/c: blocked by an object that is somebody else's; " +
		"Role a/a: a request failed, and may succeed later"}
	assert.Equal(t, want, ensure.Condition("Ready", first, nil))
	assert.Equal(t, want, ensure.Condition("Ready", second, nil))
}

func TestAnErrorThatIsInNoResultCountsOnce(t *testing.T) {
	const tooLarge, transient = "Role a/b: too large to store", "a request failed, and may succeed later"
	failed := failedRole("b", ensure.ErrTooLarge)
	for name, c := range map[string]struct {
		err             error
		reason, message string
	}{
		"the result's":        {errors.Join(failed.Err), "TooLarge", tooLarge},
		"wrapped":             {fmt.Errorf("sync: %w", errors.Join(failed.Err)), "TooLarge", tooLarge},
		"joined":              {errors.Join(context.Canceled, failed.Err, context.DeadlineExceeded), "TooLarge", tooLarge + "; " + transient},
		"joined and wrapped":  {fmt.Errorf("sync: %w", errors.Join(failed.Err, context.Canceled)), "TooLarge", tooLarge + "; " + transient},
		"a wrapper's class":   {&url.Error{Op: "Get", Err: errors.New("no route")}, "TooLarge", tooLarge + "; " + transient},
		"with several causes": {fmt.Errorf("%w: %w", errors.New("why"), ensure.ErrInvalid), "Invalid", "the desired object or an option is invalid; " + tooLarge},
	} {
		condition := ensure.Condition("Ready", []ensure.Result{failed}, c.err)
		assert.Equal(t, c.reason, condition.Reason, name)
		assert.Equal(t, c.message, condition.Message, name)
	}

	alone := ensure.Condition("Ready", []ensure.Result{{Operation: ensure.Unchanged}}, errors.New("at 12:00:01"))
	assert.Equal(t, metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Failed", Message: "failed, see the operator's log"}, alone)
}

func TestAConditionsMessageIsBoundedAndValidUTF8(t *testing.T) {
	var results []ensure.Result
	for i := range 1000 {
		results = append(results, failedRole(strconv.Itoa(i)+strings.Repeat("€", 2000)+"\xff", ensure.ErrInvalid))
		results = append(results, failedRole(strconv.Itoa(i)+strings.Repeat("€", 2000), ensure.ErrInvalid))
	}

	message := ensure.Condition("Ready", results, nil).Message

	assert.Less(t, len(message), 5000)
	assert.True(t, utf8.ValidString(message))
	assert.True(t, strings.HasSuffix(message, "; and 1990 more"))
}

func TestAStatusWithAConditionIsAcceptedAndComesToRest(t *testing.T) {
	w := newWorld(t)
	// The server validates the conditions of this kind as it does those of a custom resource.
	owner := create(w, &policyv1.PodDisruptionBudget{ObjectMeta: named(w.ns, "owner")})
	create(w, account(w.ns, "taken"))
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object != nil && r.Object.GetName() == "denied" {
			return errors.New("refused, as " + uniqueName("request"))
		}
		return nil
	})
	rbac := newEnsurer(w.uncached(), ensure.WhenForeign(ensure.Skip))

	for _, step := range []struct {
		reason  string
		members []client.Object
	}{
		{"AdmissionDenied", []client.Object{account(w.ns, "fine"), account(w.ns, "denied")}},
		{"NotOwned", []client.Object{account(w.ns, "taken"), account(w.ns, "denied")}},
		{"Invalid", []client.Object{account(w.ns, strings.Repeat("\xff€", 20000)), account(w.ns, "taken")}},
		{"Invalid", []client.Object{configMap(w.ns, "of-another-kind", nil)}},
		{"Ensured", []client.Object{account(w.ns, "new")}},
	} {
		for pass := range 3 {
			set := rbac.For(owner)
			slices.Reverse(step.members)
			for _, member := range step.members {
				set.Add(member)
			}
			results, err := set.Sync(w.ctx)
			before := owner.ResourceVersion
			meta.SetStatusCondition(&owner.Status.Conditions, ensure.Condition("Ready", results, err))
			require.NoError(t, server.admin.Status().Update(w.ctx, owner))

			assert.Equal(t, step.reason, meta.FindStatusCondition(owner.Status.Conditions, "Ready").Reason)
			assert.Equal(t, pass == 0, owner.ResourceVersion != before, "%s: only the first pass changes the status", step.reason)
		}
	}

	owner.Status.Conditions[0].Reason = "not a word"
	assert.Error(t, server.admin.Status().Update(w.ctx, owner), "the server does validate")
}

func TestASkippedResultMakesTheConditionFalse(t *testing.T) {
	skipped := failedRole("b", ensure.ErrTerminating)
	skipped.Operation = ensure.Skipped

	condition := ensure.Condition("Ready", []ensure.Result{skipped}, nil)

	assert.Equal(t, metav1.ConditionFalse, condition.Status)
	assert.Equal(t, "Terminating", condition.Reason)
}
