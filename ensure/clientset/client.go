package clientset

import (
	"cmp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/rbackit/rbackit/internal/errs"
)

// Client returns a client that makes its requests through cs. It is safe for concurrent use, and makes no request itself.
//
// It serves ServiceAccounts, Roles, RoleBindings, ClusterRoles, ClusterRoleBindings, ConfigMaps, Secrets, Namespaces and
// the reviews of authentication.k8s.io and authorization.k8s.io, typed or Unstructured. Other kinds need [Dynamic].
// Without it they fail with [errors.ErrUnsupported], as do subresources and DeleteAllOf. With a nil clientset or a bad
// option, every request fails with ensure.ErrInvalid.
//
// On client-go's fake clientset it supplies the resourceVersions, optimistic locks and dry runs that the fake lacks.
//
// On the fake, reactors work as usual, and a review needs one to answer it: without, no kind outside ensure.Manages is pruned. A
// version is a hash of the object, and is not stored, so an owner that was read from the fake itself does not get the finalizer
// that Sync stores: read it again before you update it. In Actions, each patch and delete follows a get, and each patch is a merge
// patch. A dry run, or a write that loses its lock, shows only the get.
//
// The fake refuses field selectors, strategic merge patches and server-side apply. It has no defaulting, UIDs, authorization or
// garbage collection, and deletes an object in spite of its finalizers.
func Client(cs kubernetes.Interface, opts ...Option) client.Client {
	var s settings
	var err error
	for _, opt := range opts {
		if opt != nil {
			err = cmp.Or(err, opt(&s))
		}
	}
	c := &adapter{scheme: s.scheme(), mapper: s.mapper, dynamic: s.dynamic, err: err}
	if isNil(cs) || isNil(cs.CoreV1()) {
		c.err = errs.Errorf(errs.ErrInvalid, "the clientset is nil or empty: pass one from kubernetes.NewForConfig to clientset.Client")
	}
	if c.err == nil {
		c.served, c.discovery, c.fake = servedBy(cs), cs.Discovery(), isFake(cs)
		c.caches, c.err = c.register(s.informed)
	}
	if c.mapper == nil {
		c.mapper = mapperOf(c.served)
	}
	return c
}

// adapter is the client. It does not change once Client has returned it.
type adapter struct {
	scheme    *runtime.Scheme
	mapper    meta.RESTMapper
	served    map[schema.GroupVersionKind]kind
	caches    map[schema.GroupVersionKind]caches
	dynamic   dynamic.Interface // may be nil
	discovery discovery.ServerResourcesInterface
	// err is what was wrong with Client's arguments.
	err error

	fake bool
	// fakeWrites makes one step of checking a lock and writing.
	fakeWrites sync.Mutex
}

func (c *adapter) Scheme() *runtime.Scheme     { return c.scheme }
func (c *adapter) RESTMapper() meta.RESTMapper { return c.mapper }

func (c *adapter) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	if isNil(obj) {
		return schema.GroupVersionKind{}, errs.Errorf(errs.ErrInvalid, "the object is nil: pass one")
	}
	gvk, err := apiutil.GVKForObject(obj, c.scheme)
	if err != nil {
		return gvk, errs.Errorf(errs.ErrInvalid, "the kind of this %T is unknown (%w): give its scheme to clientset.Scheme, "+
			"or set apiVersion and kind if it is Unstructured", obj, err)
	}
	return gvk, nil
}

func (c *adapter) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	k, err := c.kindOf(obj)
	return k.namespaced, err
}

// kindOf returns the kind of an object, or that of a list's items.
func (c *adapter) kindOf(obj runtime.Object) (kind, error) {
	if c.err != nil {
		return kind{}, c.err
	}
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return kind{}, err
	}
	if _, isObject := obj.(client.Object); !isObject {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	if k, ok := c.served[gvk]; ok {
		return k, nil
	}
	return c.dynamicKind(gvk)
}

// resource returns what makes the requests for k in a namespace, which a cluster-scoped kind ignores.
func (c *adapter) resource(k kind, namespace string) resource {
	r := k.in(namespace)
	if _, isReview := r.(reviewResource); c.fake && !isReview {
		return fakeResource{fake: r, kind: k, writes: &c.fakeWrites}
	}
	return r
}
