package ensure_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/apipath"
)

// cachedClient returns a client that reads through a cache of its own user.
func (w *world) cachedClient(config *rest.Config, options cache.Options, unstructuredToo bool) client.Client {
	options.Mapper = server.admin.RESTMapper()
	informers, err := cache.New(config, options)
	require.NoError(w, err)
	go func() { _ = informers.Start(w.ctx) }()
	require.True(w, informers.WaitForCacheSync(w.ctx))
	c, err := client.New(w.log.Wrap(config), client.Options{Mapper: options.Mapper, Cache: &client.CacheOptions{Reader: informers, Unstructured: unstructuredToo}})
	require.NoError(w, err)
	return c
}

func TestACallFailsIfItsCacheMayNotList(t *testing.T) {
	t.Parallel()
	syncAll := func(w *world, c client.Client) error {
		set := ensure.New(c, manager, managesNamespaced(), managesData()).For(w.owner(w.ns, "owner"))
		for i := range 20 {
			set.Add(secret(w.ns, fmt.Sprint("x", i), nil))
		}
		return errorOf(set.Sync(w.ctx))
	}
	// Each case waits five seconds for its cache. As parallel tests they would take turns, and keep the others waiting.
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, test := range map[string]struct {
		namespaced bool
		call       func(w *world, c client.Client) error
		want       string
	}{
		"Sync":                    {false, syncAll, "may not list them at the cluster scope"},
		"Sync on some namespaces": {true, syncAll, "may not list them in namespace"},
		"Ensure with Roles only": {false, func(w *world, c client.Client) error {
			return errorOf(ensure.New(c, manager).Ensure(w.ctx, account(w.ns, "x")))
		}, "DefaultNamespaces"},
		"a policy": {true, func(w *world, c client.Client) error {
			consents := ensure.Allow(access.Namespaces(c, func(client.Object, *corev1.Namespace) bool { return true }))
			return errorOf(ensure.New(c, manager, consents).Ensure(w.ctx, account(w.ns, "x"), ensure.OwnedBy(w.owner(w.ns, "owner"))))
		}, "Namespace is forbidden"},
	} {
		run := func(t *testing.T) {
			w := newSerialWorld(t)
			var options cache.Options
			if test.namespaced {
				options.DefaultNamespaces = map[string]cache.Config{w.ns: {}}
			}
			var cancel context.CancelFunc
			w.ctx, cancel = context.WithTimeout(w.ctx, time.Minute) // a call that hangs ends in another error
			defer cancel()

			err := test.call(w, w.cachedClient(w.operatorIn(w.ns), options, false))
			assert.True(t, apierrors.IsForbidden(err), "%v", err)
			assert.ErrorContains(t, err, test.want)
			assert.NoError(t, w.ctx.Err())
		}
		cases.Go(func() { t.Run(name, run) })
	}
}

func TestACacheThatIsOnlySlowIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	config, reviewed := w.operatorIn(w.ns), make(chan struct{})
	done := sync.OnceFunc(func() { close(reviewed) })
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/serviceaccounts") {
				w.await(reviewed)
			}
			if bytes.Contains(apipath.Body(r), []byte(`"verb":"watch"`)) {
				defer done()
			}
			return next.RoundTrip(r)
		})
	})
	c := w.cachedClient(config, cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}}, false)
	w.expect(ensure.Created)(ensure.New(c, manager).Ensure(w.ctx, account(w.ns, "x")))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAClientThatCachesUnstructuredNeedsAReader(t *testing.T) {
	t.Parallel()
	for _, cached := range []string{"all namespaces", "some namespaces"} {
		t.Run(cached, func(t *testing.T) {
			w := newWorld(t)
			owner, far := w.owner(w.ns, "owner"), w.namespace()
			var options cache.Options
			if cached == "some namespaces" {
				options.DefaultNamespaces = map[string]cache.Config{w.ns: {}, far: {}}
			}
			c := w.cachedClient(server.Config(), options, true)
			for _, call := range []func(*ensure.Ensurer) error{
				func(rbac *ensure.Ensurer) error { return errorOf(rbac.For(owner).Add(role(far, "x")).Sync(w.ctx)) },
				func(rbac *ensure.Ensurer) error { return errorOf(rbac.Ensure(w.ctx, role(far, "x"))) },
				func(rbac *ensure.Ensurer) error { return errorOf(rbac.Finalize(w.ctx, owner)) },
			} {
				err := call(newUnbounded(c, manager, ensure.Manages(&rbacv1.Role{})))
				assert.ErrorIs(t, err, ensure.ErrInvalid)
				assert.ErrorContains(t, err, "ensure.Reader")
			}
			assert.Empty(t, w.writes())
			w.sync(newUnbounded(c, manager, ensure.Manages(&rbacv1.Role{}), ensure.Reader(server.admin)).For(owner).Add(role(far, "x")))
		})
	}
}
