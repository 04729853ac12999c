package ensure_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// versionedWorld has a control plane of its own: an API that is down stops the garbage collector and the deletion of namespaces.
type versionedWorld struct {
	*testing.T
	ctx    context.Context
	config *rest.Config
	admin  client.Client
}

func widget(group, version, name string) *unstructured.Unstructured {
	u := ofKind(&unstructured.Unstructured{}, schema.GroupVersionKind{Group: group, Version: version, Kind: "Widget"})
	u.SetNamespace("kube-public")
	u.SetName(name)
	return u
}

// serve makes the CRD of group have these versions, of which it serves the last, and waits for discovery to show that.
func (w *versionedWorld) serve(group string, versions ...string) {
	crd := widgetCRD(group)
	var specs []string
	for i, version := range versions {
		specs = append(specs, fmt.Sprintf(`{"name":%q,"served":%t,"storage":%[2]t,"schema":{"openAPIV3Schema":{"type":"object"}}}`, version, i == len(versions)-1))
	}
	require.NoError(w, client.IgnoreAlreadyExists(w.admin.Create(w.ctx, with(crd, func(u *unstructured.Unstructured) {
		u.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["name"] = versions[0]
	}))))
	require.NoError(w, w.admin.Patch(w.ctx, crd, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"versions":[`+strings.Join(specs, ",")+`]}}`))))
	w.awaitDiscovery(group, versions[len(versions)-1:])
}

func (w *versionedWorld) awaitDiscovery(group string, versions []string) {
	require.Eventually(w, func() bool {
		_, lists, _ := discovery.NewDiscoveryClientForConfigOrDie(w.config).ServerGroupsAndResources()
		var found []string
		for _, list := range lists {
			if version, ok := strings.CutPrefix(list.GroupVersion, group+"/"); ok && len(list.APIResources) > 0 {
				found = append(found, version)
			}
		}
		return slices.Equal(found, versions)
	}, time.Minute, 20*time.Millisecond)
}

// takeDown hands v1 of group to a Service that does not exist.
func (w *versionedWorld) takeDown(group string) {
	service := ofKind(&unstructured.Unstructured{}, schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"})
	service.SetName("v1." + group)
	patch := `{"metadata":{"labels":null},"spec":{"insecureSkipTLSVerify":true,"service":{"namespace":"default","name":"absent"}}}`
	require.NoError(w, w.admin.Patch(w.ctx, service, client.RawPatch(types.MergePatchType, []byte(patch))))
	w.awaitDiscovery(group, nil)
	require.Eventually(w, func() bool {
		return w.admin.Get(w.ctx, client.ObjectKeyFromObject(service), service) == nil && strings.Contains(fmt.Sprint(service.Object["status"]), "ServiceNotFound")
	}, time.Minute, 20*time.Millisecond)
}

// clients returns one of each sort, none of which has seen discovery yet.
func (w *versionedWorld) clients() map[string]client.Client {
	clientGoMapper := func() meta.RESTMapper {
		return restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(w.config)))
	}
	plain, err := client.New(w.config, client.Options{})
	require.NoError(w, err)
	mapped, err := client.New(w.config, client.Options{Mapper: clientGoMapper()})
	require.NoError(w, err)
	adapter := clientset.Client(kubernetes.NewForConfigOrDie(w.config), clientset.Dynamic(dynamic.NewForConfigOrDie(w.config), clientGoMapper()))
	return map[string]client.Client{"plain": plain, "client-go-mapper": mapped, "clientset": adapter}
}

func (w *versionedWorld) owner(name string) *corev1.ConfigMap {
	owner := configMap("default", name, nil)
	require.NoError(w, w.admin.Create(w.ctx, owner))
	return owner
}

func TestKindsThatAreNotServedAsManagesHasThem(t *testing.T) {
	controlplane.SkipIfShort(t)
	t.Parallel()
	plane, err := controlplane.Start(t.Context(), controlplane.Options{NoControllers: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	admin, err := client.New(plane.Config(), client.Options{})
	require.NoError(t, err)
	for name, test := range map[string]func(*versionedWorld){
		"an object is released in the version that is served": testAnUnservedVersion,
		"a kind whose API is down fails alone":                testAnAPIThatIsDown,
	} {
		t.Run(name, func(t *testing.T) {
			test(&versionedWorld{T: t, ctx: t.Context(), config: plane.Config(), admin: admin})
		})
	}
}

func testAnUnservedVersion(w *versionedWorld) {
	const group = "versions.example.com"
	w.serve(group, "v1alpha1")
	start := func(c client.Client) *ensure.Ensurer {
		return newUnbounded(c, manager, ensure.Manages(widget(group, "v1alpha1", "")))
	}
	var afterwards []func(restarted map[string]client.Client)
	for sort, running := range w.clients() {
		for way, release := range releases() {
			for _, restarts := range []bool{true, false} {
				name := strings.ToLower(fmt.Sprint(sort, "-", way, "-", restarts))
				rbac, owner, member := start(running), w.owner(name), widget(group, "v1alpha1", name)
				require.NoError(w, errorOf(rbac.For(owner).Add(member).Sync(w.ctx)), name)
				afterwards = append(afterwards, func(restarted map[string]client.Client) {
					if restarts {
						rbac = start(restarted[sort])
					}
					release(&world{T: w.T, ctx: w.ctx, rbac: rbac}, owner, member)
					assert.True(w, apierrors.IsNotFound(w.admin.Get(w.ctx, client.ObjectKeyFromObject(member), widget(group, "v1", name))), name)
				})
			}
		}
	}
	w.serve(group, "v1alpha1", "v1")
	for _, check := range afterwards {
		check(w.clients())
	}
}

func testAnAPIThatIsDown(w *versionedWorld) {
	const group = "down.example.com"
	w.serve(group, "v1")
	start := func(c client.Client) *ensure.Ensurer {
		return newUnbounded(c, manager, managesRBAC(), ensure.Manages(widget(group, "v1", "")))
	}
	owners := map[string]*corev1.ConfigMap{}
	for sort, c := range w.clients() {
		owners[sort] = w.owner(sort)
		set := start(c).For(owners[sort]).Add(widget(group, "v1", sort)).Add(binding("default", sort, "view", users("kept", "dropped")...))
		require.NoError(w, errorOf(set.Add(account("default", sort)).Sync(w.ctx)))
	}
	// This one's discovery is from before, and its informer starts afterwards.
	informers, err := cache.New(w.config, cache.Options{Mapper: w.admin.RESTMapper()})
	require.NoError(w, err)
	go func() { _ = informers.Start(w.ctx) }()
	require.True(w, informers.WaitForCacheSync(w.ctx))
	cached, err := client.New(w.config, client.Options{Mapper: w.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	require.NoError(w, err)
	metadata := ofKind(&metav1.PartialObjectMetadata{ObjectMeta: named("kube-public", "plain")}, widget(group, "v1", "").GroupVersionKind())
	require.NoError(w, w.admin.Get(w.ctx, client.ObjectKeyFromObject(metadata), clone(metadata)))
	w.takeDown(group)

	ctx, cancel := context.WithTimeout(w.ctx, time.Minute) // a call that hangs ends in another error
	defer cancel()
	assert.True(w, apierrors.IsServiceUnavailable(errorOf(ensure.New(cached, manager).EnsureMetadata(ctx, metadata))))

	for sort, c := range w.clients() {
		b := binding("default", sort, "view", user("kept"))
		results, err := start(c).For(owners[sort]).Add(widget(group, "v1", sort)).Add(b).Sync(w.ctx)
		assert.Error(w, err, sort)
		require.Equal(w, []ensure.Operation{ensure.Failed, ensure.Patched, ensure.Deleted}, operations(results), sort)
		assert.Equal(w, "Transient", results[0].Reason(), "%s: %v", sort, results[0].Err)
	}
	for sort, c := range w.clients() {
		results, err := start(c).Finalize(w.ctx, owners[sort])
		assert.ErrorContains(w, err, "Widget: cannot list them", sort)
		assert.Equal(w, []ensure.Operation{ensure.Deleted}, operations(results), sort)
		require.NoError(w, w.admin.Get(w.ctx, client.ObjectKeyFromObject(owners[sort]), owners[sort]))
		assert.Len(w, owners[sort].Finalizers, 1, sort)
	}
}
