package requestlog

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// describe reads a request as the API server would. It reports false for
// watches, and for anything that is not about a resource.
func describe(req *http.Request) (Request, bool) {
	r, ok := parsePath(req.URL.Path)
	query := req.URL.Query()
	if watch := query.Get("watch"); !ok || watch == "true" || watch == "1" {
		return Request{}, false
	}
	r.Verb = verb(req.Method, r.Name != "")
	r.DryRun = query.Has("dryRun")

	body := copyBody(req)
	r.Sent = max(len(body), int(req.ContentLength))
	switch {
	case r.Verb == "create" && r.Name == "":
		r.Name, _ = inspect(body)
	case req.Method == http.MethodDelete && !r.DryRun:
		_, r.DryRun = inspect(body) // a delete's options travel in its body
	}
	return r, true
}

// parsePath reads /api/VERSION/... and /apis/GROUP/VERSION/..., after any prefix of a proxy.
func parsePath(path string) (Request, bool) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	if root < 0 || parts[0] == "openapi" {
		return Request{}, false
	}
	first := root + 2
	if parts[root] == "apis" {
		first++
	}
	if first >= len(parts) {
		return Request{}, false
	}
	parts = parts[first:]

	var r Request
	// status and finalize are the subresources of a Namespace itself.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	r.Resource = parts[0]
	if len(parts) > 1 {
		r.Name = parts[1]
	}
	if len(parts) > 2 {
		r.Resource += "/" + parts[2]
	}
	return r, true
}

func verb(method string, named bool) string {
	switch {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodGet && !named:
		return "list"
	case method == http.MethodDelete && !named:
		return "deletecollection"
	default:
		return strings.ToLower(method)
	}
}

// copyBody returns the body without consuming it, or nil if that cannot be done.
func copyBody(req *http.Request) []byte {
	if req.GetBody == nil {
		return nil
	}
	reader, err := req.GetBody()
	if err != nil {
		return nil
	}
	defer func() { _ = reader.Close() }()
	body, _ := io.ReadAll(reader) // it is in memory
	return body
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
