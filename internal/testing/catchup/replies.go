package catchup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/rbackit/rbackit/internal/apipath"
)

// Wrap returns a copy of config whose clients report their replies to t.
func (t *Tracker) Wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &reporter{tracker: t, next: next}
	})
	return config
}

type reporter struct {
	tracker *Tracker
	next    http.RoundTripper
}

func (r *reporter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	request, _ := apipath.Parse(req)
	if request.Name == "" && request.Verb != "create" {
		return resp, nil
	}
	followed := r.tracker.resourceOf(request)
	if followed == nil {
		return resp, nil
	}

	name := cache.NewObjectName(request.Namespace, request.Name)
	switch {
	case request.Verb == "delete" || resp.StatusCode == http.StatusNotFound:
		r.tracker.note(followed, name, "", true)
	case resp.StatusCode < http.StatusMultipleChoices:
		obj, err := metadataIn(resp)
		if err != nil {
			return nil, fmt.Errorf("read the version in the reply: %w", err)
		}
		// The write that removes the last finalizer deletes the object, and its reply does not say so.
		r.tracker.note(followed, name, obj.ResourceVersion, obj.DeletionTimestamp != nil)
	}
	return resp, nil
}

// WrappedRoundTripper lets client-go reach the real transport, to close idle connections.
func (r *reporter) WrappedRoundTripper() http.RoundTripper {
	return r.next
}

// resourceOf returns nil for a resource that is not followed, and for a subresource.
func (t *Tracker) resourceOf(request apipath.Request) *resource {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resources[schema.GroupResource{Group: request.Group, Resource: request.Resource}]
}

func (t *Tracker) note(r *resource, name cache.ObjectName, version string, maybeGone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.newest = later(r.newest, version)
	if maybeGone {
		r.maybeGone.Insert(name)
	}
}

// metadataIn decodes the metadata of the object in a reply, whose body stays readable.
func metadataIn(resp *http.Response) (*metav1.PartialObjectMetadata, error) {
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close() // nothing was written to it
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))

	obj := &metav1.PartialObjectMetadata{}
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		return obj, json.Unmarshal(body, obj)
	}
	// After a prefix comes an envelope. In the object that it holds, metadata is the first field, whatever the kind.
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(bytes.TrimPrefix(body, []byte("k8s\x00"))); err != nil {
		return nil, err
	}
	return obj, obj.Unmarshal(envelope.Raw)
}
