package ensure_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// customKind is the kind Widget, in an API group that belongs to one test.
type customKind struct {
	w   *applyWorld
	crd *apiextensionsv1.CustomResourceDefinition
	// definitions is an administrator's client that knows the Go type of a CRD.
	definitions client.Client
}

// crdVersion returns a served version. spec is the schema of its spec, in YAML.
func (w *applyWorld) crdVersion(name, spec string) apiextensionsv1.CustomResourceDefinitionVersion {
	var props apiextensionsv1.JSONSchemaProps
	require.NoError(w, yaml.UnmarshalStrict([]byte(spec), &props))
	root := &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": props}}
	return apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Served: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root}}
}

// defineKind creates a CRD that stores the first of its versions, and returns once all are served. From then on w has no cache,
// and its log lacks the reads that a cache would have answered.
func (w *applyWorld) defineKind(versions ...apiextensionsv1.CustomResourceDefinitionVersion) *customKind {
	return w.defineConvertedKind(nil, versions...)
}

func (w *applyWorld) defineConvertedKind(conversion *apiextensionsv1.CustomResourceConversion, versions ...apiextensionsv1.CustomResourceDefinitionVersion) *customKind {
	w.Helper()
	scheme := runtime.NewScheme()
	require.NoError(w, apiextensionsv1.AddToScheme(scheme))
	definitions, err := client.New(server.Config(), client.Options{Scheme: scheme, Mapper: server.admin.RESTMapper()})
	require.NoError(w, err)

	group := uniqueName("widgets") + ".example.com"
	versions[0].Storage = true
	k := &customKind{w: w, definitions: definitions, crd: &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: named("", "widgets."+group),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Versions: versions, Conversion: conversion,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
		},
	}}
	require.NoError(w, definitions.Create(w.ctx, k.crd))
	// The namespace controller and the garbage collector would go on asking for the kind during other tests.
	w.Cleanup(func() { require.NoError(w, client.IgnoreNotFound(definitions.Delete(context.Background(), k.crd))) })
	for _, version := range versions {
		w.eventually("the server serves "+version.Name, func() bool { return k.isServed(version.Name) })
	}
	k.backdate()
	// The shared cache would go on watching the kind after the test.
	w.readFrom(server.admin)
	return k
}

// backdate makes the CRD an hour old. The server delays each create by two seconds under a CRD that is new.
func (k *customKind) backdate() {
	k.w.eventually("the CRD is backdated", func() bool {
		if k.definitions.Get(k.w.ctx, client.ObjectKeyFromObject(k.crd), k.crd) != nil {
			return false
		}
		for i := range k.crd.Status.Conditions {
			k.crd.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		}
		return k.definitions.Status().Update(k.w.ctx, k.crd) == nil
	})
}

func (k *customKind) gvk(version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.crd.Spec.Group, Version: version, Kind: "Widget"}
}

// widget returns the object x of the test's namespace. spec is in YAML.
func (k *customKind) widget(version, spec string) *unstructured.Unstructured {
	return k.namedWidget("x", version, spec)
}

func (k *customKind) namedWidget(name, version, spec string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	require.NoError(k.w, yaml.Unmarshal([]byte("{kind: Widget, spec: "+spec+"}"), u))
	u.SetGroupVersionKind(k.gvk(version))
	u.SetNamespace(k.w.ns)
	u.SetName(name)
	return u
}

func (k *customKind) isServed(version string) bool {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(k.gvk(version))
	return server.admin.List(k.w.ctx, list, client.InNamespace(k.w.ns)) == nil
}

// dropVersion takes a version that was never stored out of the CRD, and returns once the server has let go of it.
func (k *customKind) dropVersion(name string) {
	k.w.Helper()
	before := k.crd.DeepCopy()
	k.crd.Spec.Versions = slices.DeleteFunc(k.crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == name })
	require.NoError(k.w, k.definitions.Patch(k.w.ctx, k.crd, client.MergeFrom(before)))
	k.w.eventually("the server drops "+name, func() bool { return !k.isServed(name) })
}

// changeStoredVersion gives the spec of the stored version another schema. The server takes a moment to use it.
func (k *customKind) changeStoredVersion(spec string) {
	k.w.Helper()
	before, version := k.crd.DeepCopy(), &k.crd.Spec.Versions[0]
	version.Schema = k.w.crdVersion(version.Name, spec).Schema
	require.NoError(k.w, k.definitions.Patch(k.w.ctx, k.crd, client.MergeFrom(before)))
}

// within returns w for a subtest that shares its namespace and its CRD, and so must not be parallel.
func (w *applyWorld) within(t *testing.T) *applyWorld {
	inner := *w.world
	inner.T = t
	return &applyWorld{world: &inner, parent: w.parent}
}

// converter is a conversion webhook on loopback, for versions that have the same schema.
type converter struct {
	conversion *apiextensionsv1.CustomResourceConversion
	// answers is the number of calls that it answers before it goes down.
	answers atomic.Int64
}

func (c *converter) goDownAfter(calls int) { c.answers.Store(int64(calls)) }

func (c *converter) comeUp() { c.answers.Store(math.MaxInt64) }

func (w *applyWorld) startConverter() *converter {
	c := &converter{}
	c.comeUp()
	listener := httptest.NewUnstartedServer(c)
	listener.Config.ErrorLog = log.New(io.Discard, "", 0) // the API server abandons some of its connections
	listener.StartTLS()
	w.Cleanup(listener.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	c.conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &listener.URL, CABundle: certificate},
			ConversionReviewVersions: []string{"v1"},
		},
	}
	return c
}

func (c *converter) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	if c.answers.Add(-1) < 0 {
		panic(http.ErrAbortHandler) // drops the connection
	}
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(reply, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		u := &unstructured.Unstructured{}
		if err := u.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(reply, err.Error(), http.StatusBadRequest)
			return
		}
		if u.Object["metadata"] == nil { // an apply has parts of an object converted, and wants this back, as a Go type gives it
			u.Object["metadata"] = map[string]any{}
		}
		u.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: u})
	}
	reply.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(reply).Encode(review) // the server reports a reply that it has not got
}
