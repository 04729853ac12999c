// Package kube is the only code on ensure's path that calls a client.Client. It reads from the cache or from the API
// server, lists page by page, sends writes, and keeps the values of Secrets out of the errors that come back.
package kube

import (
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
)

// Client makes the requests of one manager. It is safe for concurrent use.
type Client struct {
	client  client.Client
	manager string
	// namespaces limits lists, unless it is empty.
	namespaces []string
	// cachedGet is made once, since a variadic call through an interface allocates its arguments.
	cachedGet []client.GetOption
	indexes   indexes
	// self is who the server takes this client for, once it has said so.
	self atomic.Pointer[authenticationv1.UserInfo]
	// permissions holds the answers of access reviews, and cacheFailed says that a cache has been found unable to sync.
	permissions expiring.Map[permission, bool]
	cacheFailed atomic.Bool
	// cachesUnstructured holds, by kind, whether the client answers Unstructured reads from its cache.
	cachesUnstructured expiring.Map[kinds.ID, bool]
	// described holds the server's own kinds. Asking the mapper would be most of what an applied object at rest allocates.
	described expiring.Map[typeOf, *kinds.Kind]
	// absent holds the kinds that the server has lately lacked.
	absent  expiring.Map[schema.GroupVersionKind, struct{}]
	awaited awaitedKinds
}

// New returns a Client that writes through c, with manager as the field manager. If namespaces are given, it lists
// namespaced kinds in those alone.
func New(c client.Client, manager string, namespaces ...string) *Client {
	return &Client{client: c, manager: manager, namespaces: namespaces, cachedGet: []client.GetOption{newCachedGet()}}
}

// Manager returns the field manager of the Client's writes.
func (c *Client) Manager() string { return c.manager }

// IsLimited reports whether the Client lists in some namespaces only.
func (c *Client) IsLimited() bool { return len(c.namespaces) > 0 }

// ListsIn reports whether lists cover the objects in namespace, which is empty for cluster-scoped ones.
func (c *Client) ListsIn(namespace string) bool {
	return !c.IsLimited() || namespace == "" || slices.Contains(c.namespaces, namespace)
}

// Namespaces returns those that lists cover, with the empty one for all.
func (c *Client) Namespaces() []string {
	if !c.IsLimited() {
		return []string{""}
	}
	return c.namespaces
}

// Mapping returns the resource and the scope of a kind.
func (c *Client) Mapping(gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	return c.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
}

// Scheme returns the scheme of the wrapped client.
func (c *Client) Scheme() *runtime.Scheme { return c.client.Scheme() }

// KindOf is kinds.Of with the wrapped client's scheme and mapper.
func (c *Client) KindOf(obj client.Object, metadataSuffices bool) (*kinds.Kind, error) {
	if k, isNil := kinds.BuiltInOf(obj); k != nil || isNil {
		return kinds.Of(obj, c.client, metadataSuffices)
	}
	goType := typeOf{reflect.TypeOf(obj), obj.GetObjectKind().GroupVersionKind()}
	if k, ok := c.described.Get(goType); ok {
		return k, nil
	}
	k, err := kinds.Of(obj, c.client, metadataSuffices)
	if err != nil || k.Form == kinds.BuiltIn || k.Unmapped {
		return k, err
	}
	c.NoteServed(k.GVK)
	if k.Form == kinds.Typed && !k.IsCustom() { // a CRD may go, or come back with another scope
		c.described.Set(goType, k, time.Hour)
	}
	return k, nil
}

// typeOf is all that kinds.Of looks at in a typed object whose kind is served.
type typeOf struct {
	goType reflect.Type
	gvk    schema.GroupVersionKind
}

// Reads says where a caller wants objects read from.
type Reads struct {
	// Live reads from the API server. If it is nil, an Unstructured read on the client does, which skips the cache.
	Live client.Reader
	// Uncached lists the kinds for which no informer may be started.
	Uncached []schema.GroupKind
	// Lenient accepts a client that answers live reads from its cache, for a caller that takes no other reader.
	Lenient bool
}

// IsUncached reports whether k must be kept away from the cache.
func (r *Reads) IsUncached(k *kinds.Kind) bool {
	return len(r.Uncached) > 0 && slices.Contains(r.Uncached, k.GVK.GroupKind())
}
