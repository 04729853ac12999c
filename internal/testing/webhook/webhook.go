// Package webhook gives tests an admission webhook that listens on loopback.
package webhook

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Request is one write that the server asks about. Its objects are typed, unless they are custom resources.
type Request struct {
	Operation admissionv1.Operation
	DryRun    bool
	User      string
	// Object is nil for a delete, and Old for a create.
	Object, Old client.Object
}

// Func may change the Request's Object. An error denies the write, with the status of an API error if it is one.
type Func func(Request) error

// Install has the server ask admit about every create, update and delete of a core, apps or RBAC object that is in
// namespace, or is cluster-scoped and has a name that begins with namespace and a dash. It returns once the server
// does so. The webhook stays until remove is called or the test ends. groups are further ones to ask about.
func Install(t testing.TB, admin client.Client, namespace string, admit Func, groups ...string) (remove func()) {
	t.Helper()
	var probed, removed atomic.Bool
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "webhook-probe"}}
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		if r.Name == probe.Name {
			probed.Store(true)
		}
		// The server goes on calling for a moment after the configuration has been deleted.
		if r.Name == probe.Name || removed.Load() {
			return admission.Allowed("")
		}
		return respond(r, admit)
	})})
	config := configuration(server, namespace, groups)
	require.NoError(t, admin.Create(t.Context(), config))
	remove = func() {
		if !removed.Swap(true) {
			_ = admin.Delete(context.Background(), config) // the control plane may have stopped
		}
	}
	t.Cleanup(func() {
		remove()
		server.Close()
	})
	require.Eventually(t, func() bool {
		_ = admin.Create(t.Context(), probe.DeepCopy(), client.DryRunAll) // another webhook may deny it
		return probed.Load()
	}, time.Minute, 5*time.Millisecond, "the server calls the webhook")
	return remove
}

func configuration(server *httptest.Server, namespace string, groups []string) *registrationv1.MutatingWebhookConfiguration {
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: namespace + "-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "test.example.com",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certificate},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             ptr.To(registrationv1.SideEffectClassNone),
			TimeoutSeconds:          ptr.To[int32](30),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete},
				Rule:       registrationv1.Rule{APIGroups: append(groups, "", "apps", "rbac.authorization.k8s.io"), APIVersions: []string{"v1"}, Resources: []string{"*"}},
			}},
			MatchConditions: []registrationv1.MatchCondition{{
				Name: "of-this-test",
				Expression: fmt.Sprintf(`has(request.namespace) && request.namespace != "" ? request.namespace == %q : `+
					`has(request.name) && request.name.startsWith(%q)`, namespace, namespace+"-"),
			}},
		}},
	}
}

func respond(r admission.Request, admit Func) admission.Response {
	object, objectErr := decode(r.Object)
	old, oldErr := decode(r.OldObject)
	if err := errors.Join(objectErr, oldErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	err := admit(Request{Operation: r.Operation, DryRun: ptr.Deref(r.DryRun, false), User: r.UserInfo.Username, Object: object, Old: old})
	var status apierrors.APIStatus
	switch {
	case errors.As(err, &status):
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: ptr.To(status.Status())}}
	case err != nil:
		return admission.Denied(err.Error())
	case object == nil:
		return admission.Allowed("")
	}
	changed, err := json.Marshal(object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(r.Object.Raw, changed)
}

func decode(raw runtime.RawExtension) (client.Object, error) {
	if len(raw.Raw) == 0 {
		return nil, nil
	}
	obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(raw.Raw, nil, nil)
	if runtime.IsNotRegisteredError(err) {
		obj, _, err = unstructured.UnstructuredJSONScheme.Decode(raw.Raw, nil, nil)
	}
	if err != nil {
		return nil, err
	}
	return obj.(client.Object), nil
}
