package accesstest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/apipath"
	"github.com/rbackit/rbackit/internal/kinds"
)

// Recorder holds what the clients of one configuration have asked for. It is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	requests sets.Set[apipath.Request]
	urls     sets.Set[urlRequest]
	// granted holds each distinct role and binding that was written.
	granted map[string]client.Object
}

type urlRequest struct{ verb, path string }

// Record returns a copy of config for the operator under test, and the Recorder of all its requests, rbackit's or not.
//
// Exec, attach and port-forward over WebSocket count as get and create. It does not see what admission checks beside a request,
// such as update on finalizers for a blockOwnerDeletion of your own, nor the rules of a role that is patched as a
// PartialObjectMetadata.
func Record(config *rest.Config) (*rest.Config, *Recorder) {
	r := &Recorder{requests: sets.New[apipath.Request](), urls: sets.New[urlRequest](), granted: map[string]client.Object{}}
	if config == nil {
		return nil, r
	}
	var prefix string
	if server, _, err := rest.DefaultServerUrlFor(config); err == nil { // a client would report the error
		prefix = strings.TrimSuffix(server.Path, "/")
	}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{recorder: r, prefix: prefix, next: next}
	})
	return config, r
}

// Used returns the permissions for the requests so far, refused ones included, and [access.Granted] for the roles and
// bindings that they wrote. What was done in these namespaces stays there; other namespaces count as cluster-wide.
//
// It drops the names of objects, but for "bind", and what every user may do, such as discovery. It has only the paths that
// ran, and few tests meet a conflict, so join it with ensure.Ensurer.Needs. It leaves out the requests that rbackit makes
// only because a review has shown that it may.
func (r *Recorder) Used(namespaces ...string) access.Permissions {
	r.mu.Lock()
	defer r.mu.Unlock()
	var parts []access.Permissions
	add := func(namespace string, rules ...rbacv1.PolicyRule) {
		if !slices.Contains(namespaces, namespace) {
			namespace = ""
		}
		parts = append(parts, access.In(namespace, rules...))
	}
	for request := range r.requests {
		add(request.Namespace, rbacv1.PolicyRule{APIGroups: []string{request.Group}, Resources: []string{request.Resource}, Verbs: []string{request.Verb}})
	}
	for request := range r.urls {
		add("", rbacv1.PolicyRule{NonResourceURLs: []string{request.path}, Verbs: []string{request.verb}})
	}
	granted, _ := access.Granted(slices.Collect(maps.Values(r.granted))...) // each has passed it
	for _, namespace := range granted.Namespaces() {
		add(namespace, granted.Rules(namespace)...)
	}
	return access.Permissions{}.With(parts...)
}

type transport struct {
	recorder *Recorder
	// prefix is the path of a proxy in front of the server.
	prefix string
	next   http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the real transport, to close idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if apipath.IsOptional(req) {
		return t.next.RoundTrip(req)
	}
	request, isResource := apipath.Parse(req)
	if !isResource {
		t.recorder.noteURL(strings.ToLower(req.Method), strings.TrimPrefix(req.URL.Path, t.prefix))
		return t.next.RoundTrip(req)
	}
	t.recorder.note(request, request.Verb)
	if req.URL.Query().Get("sendInitialEvents") == "true" {
		t.recorder.note(request, "list") // what an informer falls back on, where the server streams no lists
	}
	if request.Group == "" && slices.Contains([]string{"pods/exec", "pods/attach", "pods/portforward"}, request.Resource) {
		t.recorder.note(request, "create") // over WebSocket these are a GET, which needs both verbs from Kubernetes 1.35 on
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusCreated {
		t.recorder.note(request, "create") // an apply or an update may, and is then authorized as one too
	}
	if request.Group != rbacv1.GroupName || !slices.Contains([]string{"create", "update", "patch"}, request.Verb) {
		return resp, nil
	}
	reply, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(reply))
	// A patch shows only a part of the object, and a refusal none of it.
	if !t.recorder.noteGrant(request, reply) {
		t.recorder.noteGrant(request, apipath.Body(req))
	}
	return resp, nil
}

func (r *Recorder) note(request apipath.Request, verb string) {
	if strings.HasPrefix(request.Resource, "selfsubject") && strings.HasSuffix(request.Group, ".k8s.io") {
		return
	}
	request.Verb, request.Name = verb, ""
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests.Insert(request)
}

func (r *Recorder) noteURL(verb, path string) {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if slices.Contains([]string{"api", "apis", "openapi", "version"}, first) || slices.Contains([]string{"/healthz", "/livez", "/readyz"}, path) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.urls.Insert(urlRequest{verb: verb, path: path})
}

// noteGrant reports whether body is a role or a binding.
func (r *Recorder) noteGrant(request apipath.Request, body []byte) bool {
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // nil if it is something else
	obj, _ := decoded.(client.Object)
	k, _ := kinds.BuiltInOf(obj)
	if k == nil {
		return false
	}
	obj.SetNamespace(request.Namespace)
	if _, err := access.Granted(obj); err != nil {
		return false // the server has refused it too
	}
	f := k.Read(obj)
	identity := fmt.Sprintf("%s %q %q %v %v %t", k.GVK.Kind, request.Namespace, obj.GetName(), f.Rules, f.RoleRef, f.Aggregation != nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.granted[identity] = obj
	return true
}
