package access_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

func master() authenticationv1.UserInfo {
	return authenticationv1.UserInfo{Username: "root", Groups: []string{"system:masters"}}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomRule(r *rand.Rand, withURLs bool) rbacv1.PolicyRule {
	some := func(choices ...string) []string {
		return []string{pick(r, choices...), pick(r, choices...)}[:1+r.IntN(2)]
	}
	verbs := some("get", "get", "get", "list", "list", "*")
	if withURLs && r.IntN(5) == 0 {
		return rbacv1.PolicyRule{Verbs: verbs, NonResourceURLs: some("/a", "/a/b", "/a/*", "*")}
	}
	rule := rbacv1.PolicyRule{Verbs: verbs, APIGroups: some("", "", "", "apps", "*"), Resources: some("pods", "pods", "pods/log", "*/log", "nodes", "*")}
	if r.IntN(3) == 0 {
		rule.ResourceNames = some("x", "y", "", "*")
	}
	return rule
}

// population is roles to bind, and groups that hold random permissions. A user is a random few of those.
type population struct {
	namespaces, groups []string
	roleNames          []string
	hasURLs            map[string]bool
}

func (w *world) populate(r *rand.Rand) population {
	p := population{namespaces: []string{w.ns, w.namespace()}, hasURLs: map[string]bool{}}
	for range 8 {
		name, rule := uniqueName("bound"), randomRule(r, true)
		w.create(role("", name, rule), role(p.namespaces[0], name, randomRule(r, false)))
		p.roleNames, p.hasURLs[name] = append(p.roleNames, name), len(rule.NonResourceURLs) > 0
	}
	p.roleNames = append(p.roleNames, "absent")
	holdings := []rules{
		{ruleIn("*", "*", "*")}, {ruleIn("*", "*", "*"), urlRule("*", "*")},
		{ruleIn(rbacv1.GroupName, "escalate", "roles")}, {ruleIn(rbacv1.GroupName, "escalate", "clusterroles")},
		{ruleIn(rbacv1.GroupName, "escalate", "roles,clusterroles", "new")},
		{ruleIn(rbacv1.GroupName, "bind", "roles")}, {ruleIn(rbacv1.GroupName, "bind", "clusterroles", p.roleNames[5:]...)},
	}
	for range 12 {
		holdings = append(holdings, rules{randomRule(r, true), randomRule(r, true), randomRule(r, true)})
	}
	for _, held := range holdings {
		for _, ns := range []string{"", pick(r, p.namespaces...)} {
			group := uniqueName("group")
			w.grant(rbacv1.Subject{Kind: "Group", Name: group}, ns, held...)
			p.groups = append(p.groups, group)
		}
	}
	w.grant(rbacv1.Subject{Kind: "Group", Name: w.ns}, "", ruleIn(rbacv1.GroupName, "create", "*"))
	return p
}

func (p population) randomObject(r *rand.Rand) (obj client.Object, bindsURLsInANamespace bool) {
	ns, bound := pick(r, p.namespaces...), pick(r, p.roleNames...)
	switch r.IntN(11) {
	case 0, 1, 2:
		return role(ns, "new", rules{randomRule(r, false), randomRule(r, false)}[:r.IntN(3)]...), false
	case 3, 4:
		return role("", "new", randomRule(r, true)), false
	case 5:
		return aggregated("new"), false
	case 6, 7:
		return binding(ns, "new", "ClusterRole", bound), p.hasURLs[bound]
	case 8:
		return binding(ns, "new", "Role", bound), false
	}
	return binding("", "new", "ClusterRole", bound), false
}

func TestCheckGrantGivesTheVerdictOfAnImpersonatedCreate(t *testing.T) {
	const cases = 1000
	w := newWorld(t)
	p := w.populate(rand.New(rand.NewPCG(1, 0)))
	var allowed, stricter atomic.Int64
	var workers sync.WaitGroup
	for worker := range uint64(4) {
		workers.Go(func() {
			for seed := worker; seed < cases; seed += 4 {
				r := rand.New(rand.NewPCG(seed, 1))
				user := authenticationv1.UserInfo{Username: fmt.Sprint("user", seed), Groups: []string{"system:authenticated", w.ns}}
				for range r.IntN(8) {
					user.Groups = append(user.Groups, pick(r, p.groups...))
				}
				obj, mayBeStricter := p.randomObject(r)

				err := access.CheckGrant(w.ctx, server.admin, user, obj)
				refusal := w.connect(server.ConfigAs(user.Username, user.Groups...)).Create(w.ctx, obj, client.DryRunAll)
				switch {
				case refusal != nil:
					assert.True(t, apierrors.IsForbidden(refusal) || apierrors.IsNotFound(refusal), "seed %d: %v", seed, refusal)
					assert.ErrorIs(t, err, access.ErrDenied, "seed %d: %v", seed, refusal)
				case mayBeStricter && errors.Is(err, access.ErrDenied):
					stricter.Add(1)
				default:
					assert.NoError(t, err, "seed %d", seed)
					allowed.Add(1)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d allowed, %d denied although the server allows", allowed.Load(), stricter.Load())
	assert.InDelta(t, cases/2, allowed.Load(), cases/4, "both verdicts are common")
}

func TestCheckGrantJudgesABindingByTheRoleThatComesWithIt(t *testing.T) {
	w := newWorld(t)
	user := w.userWith(access.In(w.ns, rule("get", "pods"), ruleIn(rbacv1.GroupName, "escalate", "roles")))
	w.create(role(w.ns, "narrow", rule("get", "pods")), role(w.ns, "wide", rule("get", "secrets")))
	check := func(objects ...client.Object) error { return access.CheckGrant(w.ctx, server.admin, user, objects...) }

	assert.NoError(t, check(binding(w.ns, "b", "Role", "new"), role(w.ns, "new", rule("get", "pods"))))
	assert.NoError(t, check(role(w.ns, "narrow", rule("get", "secrets"))), "escalate")
	err := check(role(w.ns, "narrow", rule("get", "secrets")), binding(w.ns, "b", "Role", "narrow"), role("default", "later", rule("get", "nodes")))
	assert.ErrorIs(t, err, access.ErrDenied, "escalate does not permit binding")
	assert.EqualError(t, err, fmt.Sprintf(`RoleBinding %[1]s/b: user %[2]q may not grant this, since the user does not hold get on secrets in namespace %[1]s: ask for less, or for the verb "bind"`, w.ns, user.Username))
	assert.ErrorIs(t, check(metadataOf("Role", w.ns, "wide"), binding(w.ns, "b", "Role", "wide")), access.ErrDenied, "metadata says nothing of rules")
	assert.ErrorIs(t, check(metadataOf("ClusterRole", "", "cluster-admin")), access.ErrDenied)
	assert.NoError(t, check(metadataOf("ClusterRole", "", "absent")))

	assert.ErrorContains(t, check(aggregated("new")), "its aggregationRule could give it any rule")
	escalator := w.userWith(access.In("", ruleIn(rbacv1.GroupName, "escalate", "clusterroles")))
	assert.NoError(t, access.CheckGrant(w.ctx, server.admin, escalator, aggregated("new")))
	assert.ErrorIs(t, access.CheckGrant(w.ctx, server.admin, escalator, aggregated("new"), binding(w.ns, "b", "ClusterRole", "new")), access.ErrDenied)
}

func TestCheckGrantAsksTheBroadestQuestionFirstAndStopsAtItsLimit(t *testing.T) {
	w := newWorld(t)
	var sent requestlog.Log
	c := w.connect(sent.Wrap(server.Config()))
	var names []string
	for i := range 2001 {
		names = append(names, fmt.Sprint("name", i))
	}
	wide := role(w.ns, "wide", rule("get", "pods", names...))

	for requests, p := range map[int]access.Permissions{
		1: access.In(w.ns, ruleIn(rbacv1.GroupName, "escalate", "roles")), 3: access.In(w.ns, rule("get", "pods")),
	} {
		require.NoError(t, access.CheckGrant(w.ctx, c, w.userWith(p), wide, wide))
		assert.Len(t, sent.Take(), requests)
	}

	err := access.CheckGrant(w.ctx, c, w.userWith(access.In(w.ns, rule("get", "pods", names...))), wide)
	assert.ErrorIs(t, err, access.ErrDenied)
	assert.ErrorContains(t, err, "more than 2000 questions")
	assert.Len(t, sent.Take(), 3)
}

func TestAnEditorMayBindEditThroughAClientset(t *testing.T) {
	w := newWorld(t)
	user := authenticationv1.UserInfo{Username: uniqueName("editor")}
	w.create(binding(w.ns, "editor", "ClusterRole", "edit", rbacv1.Subject{Kind: "User", Name: user.Username}))
	w.grant(rbacv1.Subject{Kind: "User", Name: user.Username}, w.ns)
	c := clientset.Client(kubernetes.NewForConfigOrDie(server.Config()))

	assert.NoError(t, access.CheckGrant(w.ctx, c, user, binding(w.ns, "a", "ClusterRole", "edit"), binding(w.ns, "b", "ClusterRole", "view")))
	assert.ErrorIs(t, access.CheckGrant(w.ctx, c, user, binding(w.ns, "a", "ClusterRole", "cluster-admin")), access.ErrDenied)
}

func TestASchemeWithoutReviewsIsNamedAsTheCause(t *testing.T) {
	w := newWorld(t)
	c, err := client.New(server.Config(), client.Options{Scheme: runtime.NewScheme()})
	require.NoError(t, err)
	assert.ErrorContains(t, access.Check(w.ctx, c, access.In("", rule("get", "pods"))), "add k8s.io/api/authorization/v1")
}

func TestCheckGrantNeverAllowsOnAnError(t *testing.T) {
	w := newWorld(t)
	user := w.userWith(access.In(w.ns, rule("get", "pods", "a", "b")))
	user.UID, user.Extra = "uid", map[string]authenticationv1.ExtraValue{"scopes": {"all"}}
	w.create(role(w.ns, "reader", rule("get", "pods", "a", "b")))
	reader := binding(w.ns, "b", "Role", "reader")

	// failing spoils the nth request.
	failing := func(n int64, spoil func(obj client.Object) error) (client.Client, *atomic.Int64) {
		var count atomic.Int64
		after := func(obj client.Object, err error) error {
			if count.Add(1) == n {
				return spoil(obj)
			}
			return err
		}
		return interceptor.NewClient(server.admin, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
				spec := obj.(*authorizationv1.SubjectAccessReview).Spec
				assert.True(t, spec.UID == "uid" && slices.Equal(spec.Extra["scopes"], []string{"all"}) && slices.Equal(spec.Groups, user.Groups))
				return after(obj, c.Create(ctx, obj, opts...))
			},
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
				return after(obj, c.Get(ctx, key, obj, opts...))
			},
		}), &count
	}
	sound, requests := failing(0, nil)
	require.NoError(t, access.CheckGrant(w.ctx, sound, user, reader))
	require.EqualValues(t, 6, requests.Load())
	for n := range requests.Load() {
		for _, spoil := range []func(client.Object) error{
			func(client.Object) error {
				return apierrors.NewForbidden(rbacv1.Resource("roles"), "", errors.New("no"))
			},
			func(client.Object) error { return context.DeadlineExceeded },
		} {
			c, _ := failing(n+1, spoil)
			err := access.CheckGrant(w.ctx, c, user, reader)
			assert.ErrorContains(t, err, "cannot tell", "request %d", n+1)
			assert.NotErrorIs(t, err, access.ErrDenied)
			assert.False(t, apierrors.IsForbidden(err), "a webhook would reply with that status alone")
		}
	}

	cancelled, cancel := context.WithCancel(w.ctx)
	cancel()
	assert.ErrorIs(t, access.CheckGrant(cancelled, server.admin, master(), reader), context.Canceled)
	assert.ErrorContains(t, access.CheckGrant(w.ctx, nil, user, reader), "the client is nil")
	assert.ErrorContains(t, access.CheckGrant(w.ctx, server.admin, authenticationv1.UserInfo{}, reader), "neither a name nor a group")
}

func TestAShortRuleForVeryManyActionsIsDeniedWithoutBeingSpelledOut(t *testing.T) {
	w := newWorld(t)
	values := make([]string, 200)
	for i := range values {
		values[i] = fmt.Sprint("v", i)
	}
	wide := role(w.ns, "wide", rbacv1.PolicyRule{APIGroups: values, Resources: values, Verbs: []string{"get"}})

	assert.ErrorContains(t, access.AtMost(rule("get", "pods"))(w.ctx, access.Request{Object: wide}), "too many to list")
	assert.NoError(t, access.AtMost(ruleIn("*", "*", "*"))(w.ctx, access.Request{Object: wide}))

	var sent requestlog.Log
	err := access.CheckGrant(w.ctx, w.connect(sent.Wrap(server.Config())), authenticationv1.UserInfo{Username: "nobody"}, wide)
	assert.ErrorIs(t, err, access.ErrDenied)
	assert.Len(t, sent.Take(), 1, "only escalate is asked for")
}
