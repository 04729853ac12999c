package catchup_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/rbackit/rbackit/internal/testing/catchup"
)

// server answers every request with its object, or with NotFound if it has none.
type server struct {
	mediaType string
	object    *corev1.ConfigMap
}

func (s *server) RoundTrip(*http.Request) (*http.Response, error) {
	if s.object == nil {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, s.object)
	codecs := serializer.NewCodecFactory(scheme)
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), s.mediaType)
	body, err := runtime.Encode(codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion), s.object)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {s.mediaType}}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

// informer shows what the test tells it to.
type informer struct {
	cache.SharedInformer
	store   cache.Store
	handler cache.ResourceEventHandler
}

func (i *informer) GetStore() cache.Store { return i.store }

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handler = handler
	return nil, nil //nolint:nilnil // the Tracker removes no handler
}

func (i *informer) put(obj *corev1.ConfigMap) {
	_ = i.store.Add(obj)
	i.handler.OnUpdate(nil, obj)
}

func (i *informer) remove(obj *corev1.ConfigMap) {
	_ = i.store.Delete(obj)
	i.handler.OnDelete(obj)
}

func at(version string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "x", ResourceVersion: version}, Data: map[string]string{"a": "b"}}
}

func terminatingAt(version string) *corev1.ConfigMap {
	obj := at(version)
	obj.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
	return obj
}

func TestWaitReturnsOnlyOnceTheInformerShowsWhatAClientHasSeen(t *testing.T) {
	const collection, object = "https://server.invalid/api/v1/namespaces/ns/configmaps", "https://server.invalid/api/v1/namespaces/ns/configmaps/x"
	cases := map[string]struct {
		method, url string
		protobuf    bool
		// The informer starts at version 9. stored is what the server has afterwards. Nil is an object that has gone.
		reply, stored *corev1.ConfigMap
	}{
		"a create":                      {method: http.MethodPost, url: collection, reply: at("10"), stored: at("10")},
		"a patch, in protobuf":          {method: http.MethodPatch, url: object, protobuf: true, reply: at("10"), stored: at("10")},
		"a read of another's write":     {method: http.MethodGet, url: object, reply: at("10"), stored: at("10")},
		"a read of another's delete":    {method: http.MethodGet, url: object},
		"a delete":                      {method: http.MethodDelete, url: object, reply: at("9")},
		"a delete that is held":         {method: http.MethodDelete, url: object, reply: terminatingAt("10"), stored: terminatingAt("10")},
		"a patch of the last finalizer": {method: http.MethodPatch, url: object, reply: terminatingAt("9")},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{mediaType: runtime.ContentTypeJSON, object: tc.reply}
				if tc.protobuf {
					s.mediaType = runtime.ContentTypeProtobuf
				}
				config := &rest.Config{Host: "https://server.invalid", Transport: s, QPS: -1}
				tracker, err := catchup.New(config)
				require.NoError(t, err)
				lagging := &informer{store: cache.NewStore(cache.MetaNamespaceKeyFunc)}
				require.NoError(t, tracker.Follow(corev1.SchemeGroupVersion.WithResource("configmaps"), lagging))
				lagging.put(at("9"))

				request, err := http.NewRequestWithContext(t.Context(), tc.method, tc.url, nil)
				require.NoError(t, err)
				reply, err := tracker.Wrap(config).WrapTransport(s).RoundTrip(request)
				require.NoError(t, err)
				require.NoError(t, reply.Body.Close())
				s.object = tc.stored

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				returned := make(chan error, 1)
				go func() { returned <- tracker.Wait(ctx) }()
				synctest.Wait()
				require.Empty(t, returned)

				if tc.stored == nil {
					lagging.remove(at("10"))
				} else {
					lagging.put(tc.stored)
				}
				assert.NoError(t, <-returned)
			})
		})
	}
}
