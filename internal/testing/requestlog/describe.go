package requestlog

import (
	"encoding/json"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rbackit/rbackit/internal/apipath"
)

// describe reads a request as the API server would. It reports false for
// watches, and for anything that is not about a resource.
func describe(req *http.Request) (Request, bool) {
	parsed, ok := apipath.Parse(req)
	if !ok || parsed.Verb == "watch" {
		return Request{}, false
	}
	r := Request{Verb: parsed.Verb, Resource: parsed.Resource, Namespace: parsed.Namespace, Name: parsed.Name, DryRun: req.URL.Query().Has("dryRun")}
	r.Optional = apipath.IsOptional(req)
	if resource, _, _ := strings.Cut(r.Resource, "/"); resource == "namespaces" {
		r.Namespace = "" // a Namespace is authorized in itself, but the log says where an object is
	}

	body := apipath.Body(req)
	r.Sent = max(len(body), int(req.ContentLength))
	switch {
	case r.Verb == "create" && r.Name == "":
		r.Name, _ = inspect(body)
	case req.Method == http.MethodDelete && !r.DryRun:
		_, r.DryRun = inspect(body) // a delete's options travel in its body
	}
	return r, true
}

// inspect reads an object's name, or DeleteOptions' dry run, from JSON or from
// the protobuf that clients send for built-in kinds.
func inspect(body []byte) (name string, dryRun bool) {
	var fields struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		DryRun []string `json:"dryRun"`
	}
	if json.Unmarshal(body, &fields) == nil {
		return fields.Metadata.Name, len(fields.DryRun) > 0
	}
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // nil if unknown
	switch decoded := decoded.(type) {
	case *metav1.DeleteOptions:
		return "", len(decoded.DryRun) > 0
	case metav1.Object:
		return decoded.GetName(), false
	default:
		return "", false
	}
}
