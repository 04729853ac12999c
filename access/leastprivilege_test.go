package access_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/transport"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/ensure"
)

// operator is a small one. In each of two namespaces it has a ConfigMap as an owner, whose objects are in the other.
type operator struct {
	*world
	other   string
	limited bool
}

func forEachOperator(t *testing.T, test func(o operator)) {
	t.Parallel()
	for name, limited := range map[string]bool{"cluster-wide": false, "InNamespaces": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(operator{world: w, other: w.namespace(), limited: limited})
		})
	}
}

func (o operator) ensurer(c client.Client, recorder events.EventRecorder) *ensure.Ensurer {
	opts := []ensure.Option{
		ensure.Manages(&rbacv1.Role{}, &rbacv1.RoleBinding{}, &policyv1.PodDisruptionBudget{}), ensure.Uncached(&policyv1.PodDisruptionBudget{}),
		ensure.Events(recorder),
	}
	if o.limited {
		opts = append(opts, ensure.InNamespaces(o.ns, o.other))
	}
	return ensure.New(c, "operator", append(opts, ensure.Allow(access.Anywhere()))...)
}

func setOf(rbac *ensure.Ensurer, owner client.Object, ns, version string) *ensure.Set {
	set, name := rbac.For(owner), owner.GetName()
	for _, obj := range []client.Object{
		role(ns, name, rule("get", "pods")), binding(ns, name, "Role", name), binding(ns, name+"-view", "ClusterRole", "view"),
		&policyv1.PodDisruptionBudget{ObjectMeta: named(ns, name)},
	} {
		obj.SetLabels(map[string]string{"version": version})
		set.Add(obj)
	}
	return set
}

// role returns Needs and Granted.
func (o operator) role() access.Permissions {
	rbac, owner := o.ensurer(server.admin, &events.FakeRecorder{}), &corev1.ConfigMap{ObjectMeta: named(o.ns, "any")}
	needs, err := rbac.Needs(&corev1.ConfigMap{})
	require.NoError(o, err)
	granted, err := access.Granted(append(setOf(rbac, owner, o.ns, "").Objects(), setOf(rbac, owner, o.other, "").Objects()...)...)
	require.NoError(o, err)
	return needs.With(granted)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// live runs an owner's whole life, with lost races, and returns what went wrong first. A refusal ends it at once, since a
// cache would only hang and an event would only be dropped.
func (o operator) live(config *rest.Config) error {
	ctx, fail := context.WithCancelCause(o.ctx)
	defer fail(nil)
	var patchedEvents atomic.Int64
	config.WrapTransport = transport.Wrappers(config.WrapTransport, func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && resp.StatusCode == http.StatusForbidden {
				fail(fmt.Errorf("forbidden: %s %s", req.Method, req.URL))
			} else if err == nil && req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/events/") {
				patchedEvents.Add(1)
			}
			return resp, err
		})
	})
	cacheOptions := cache.Options{Mapper: server.admin.RESTMapper()}
	if o.limited {
		cacheOptions.DefaultNamespaces = map[string]cache.Config{o.ns: {}, o.other: {}}
	}
	informers, err := cache.New(config, cacheOptions)
	require.NoError(o, err)
	for _, watched := range []client.Object{&corev1.ConfigMap{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}} {
		_, err := informers.GetInformer(ctx, watched)
		require.NoError(o, err)
	}
	go func() { _ = informers.Start(ctx) }()
	if !informers.WaitForCacheSync(ctx) {
		return context.Cause(ctx)
	}
	c, err := client.NewWithWatch(config, client.Options{Mapper: server.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	require.NoError(o, err)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kubernetes.NewForConfigOrDie(config).EventsV1()})
	require.NoError(o, broadcaster.StartRecordingToSinkWithContext(ctx))
	defer broadcaster.Shutdown()
	recorder := broadcaster.NewRecorder(scheme.Scheme, "example.com/operator")

	for i, namespaces := range [][2]string{{o.ns, o.other}, {o.other, o.ns}} {
		owner := &corev1.ConfigMap{ObjectMeta: named(namespaces[0], uniqueName("owner"))}
		o.create(owner)
		rbac := o.ensurer(losingEachFirstPatch(c), recorder)
		for _, version := range []string{"1", "2"} {
			if _, err := setOf(rbac, owner, namespaces[1], version).Sync(ctx); err != nil {
				return errors.Join(context.Cause(ctx), err)
			}
		}
		// The same failure again is a patch to its event.
		require.Eventually(o, func() bool {
			_, _ = rbac.For(owner).Scope("invalid").Add(role(owner.Namespace, "in/valid")).Sync(ctx)
			return patchedEvents.Load() > int64(i) || ctx.Err() != nil
		}, time.Minute, 20*time.Millisecond)
		if _, err := rbac.Finalize(ctx, owner); err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	return context.Cause(ctx)
}

func losingEachFirstPatch(c client.WithWatch) client.Client {
	var seen sync.Map
	return interceptor.NewClient(c, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			if _, again := seen.LoadOrStore(fmt.Sprintf("%T", obj), true); !again {
				return apierrors.NewConflict(corev1.Resource("any"), obj.GetName(), errors.New("another writer came first"))
			}
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
}

func TestNeedsAndGrantedAreWhatAWholeLifeUses(t *testing.T) {
	forEachOperator(t, func(o operator) {
		needed := o.role()
		config, recorder := accesstest.Record(server.ConfigAs(o.userWith(needed).Username))

		require.NoError(o, access.Check(o.ctx, o.connect(config), needed))
		require.NoError(o, o.live(config))

		assert.Equal(o, o.limited, needed.Rules("") == nil)
		if o.limited {
			accesstest.AssertLeastPrivilege(o, needed, recorder.Used(o.ns, o.other))
		} else {
			assert.Empty(o, needed.Beyond(recorder.Used()).String())
		}
	})
}

func TestWithoutAnyOneVerbCheckNamesItAndAStepFails(t *testing.T) {
	forEachOperator(t, func(o operator) {
		needed := o.role()
		ns := needed.Namespaces()[0] // a second one has the same rules
		for _, compound := range needed.Rules(ns) {
			for _, single := range validation.BreakdownRule(compound) {
				o.Run(single.Verbs[0]+" "+single.Resources[0], func(t *testing.T) {
					t.Parallel()
					o := o
					o.world = &world{T: t, ctx: t.Context(), ns: o.ns}
					taken := access.In(ns, single)
					config := server.ConfigAs(o.userWith(needed.Beyond(taken)).Username)

					err := access.Check(o.ctx, o.connect(config), needed)
					require.ErrorIs(t, err, access.ErrDenied)
					_, listed, _ := strings.Cut(err.Error(), "\n")
					require.Equal(t, taken.String(), listed+"\n")
					require.ErrorContains(t, o.live(rest.CopyConfig(config)), "forbidden")

					var pasted rbacv1.Role
					require.NoError(t, yaml.UnmarshalStrict([]byte("rules:\n"+listed), &pasted))
					o.grant(rbacv1.Subject{Kind: "User", Name: config.Impersonate.UserName}, ns, pasted.Rules...)
					assert.NoError(t, access.Check(o.ctx, o.connect(config), needed))
				})
			}
		}
	})
}

func TestCheckListsAllThatIsMissingAndNoMore(t *testing.T) {
	w := newWorld(t)
	held := access.In(w.ns, rule("get", "pods", "a"), rule("list", "secrets", ""), ruleIn("*", "get", "*/scale")).With(access.In("", urlRule("get", "/debug/*")))
	missing := access.In(w.ns, rule("get", "pods", "b"), rule("list", "secrets")).With(access.In("", rule("get", "pods", "c"), urlRule("get", "/metrics")))
	covered := access.In(w.ns, rule("get", "pods", "a"), ruleIn("apps", "get", "deployments/scale"), urlRule("get", "/debug/pprof"))
	c := w.connect(server.ConfigAs(w.userWith(held).Username))

	assert.NoError(t, access.Check(w.ctx, c, covered))
	assert.EqualError(t, access.Check(w.ctx, c, covered.With(missing)), "the operator lacks permissions: add these rules to its roles\n"+strings.TrimSpace(missing.String()))
	assert.ErrorContains(t, access.Check(w.ctx, nil, covered), "the client is nil")
}

func TestNeedsFollowsTheOptionsAndTheScopeOfEachKind(t *testing.T) {
	w := newWorld(t)
	const all = "get,list,watch,create,patch,delete"
	unserved := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "absent.example.com/v1", "kind": "Thing"}}
	needs := func(owner client.Object, opts ...ensure.Option) (access.Permissions, error) {
		return ensure.New(server.admin, "operator", opts...).Needs(owner)
	}

	p, err := needs(&corev1.Namespace{}, ensure.Manages(&appsv1.Deployment{}, &rbacv1.ClusterRole{}, unserved), ensure.InNamespaces(w.ns), ensure.Events(&events.FakeRecorder{}))
	require.NoError(t, err)
	assert.Equal(t, access.In(w.ns, ruleIn("apps", all, "deployments")).With(
		access.In("", ruleIn(rbacv1.GroupName, all, "clusterroles"), rule("get,list,watch,patch", "namespaces")),
		access.In("default", ruleIn("events.k8s.io", "create,patch", "events"))), p)

	p, err = needs(&corev1.Pod{}, ensure.Manages(&corev1.Secret{}), ensure.Uncached(&corev1.Pod{}), ensure.WithoutFinalizer())
	require.NoError(t, err)
	assert.Equal(t, access.In("", rule(all, "secrets"), rule("get", "pods")), p)

	_, err = needs(unserved, ensure.Manages(&corev1.Secret{}))
	assert.ErrorIs(t, err, ensure.ErrMissing)
	_, err = needs(nil, ensure.Manages(&corev1.Secret{}))
	assert.ErrorContains(t, err, "owner 1: it is nil")
	_, err = needs(&corev1.Pod{})
	assert.ErrorContains(t, err, "ensure.Manages")
}
