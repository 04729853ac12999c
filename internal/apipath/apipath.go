// Package apipath reads an HTTP request as the API server does before it authorizes one.
package apipath

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// Request is a request for a resource, in the words of RBAC.
type Request struct {
	Verb, Group string
	// Resource is the plural, with any subresource: "configmaps", "pods/status".
	Resource string
	// Namespace is where the request is authorized. For a request on one Namespace, that is the Namespace itself.
	Namespace string
	Name      string
}

// Parse reads /api/VERSION/... and /apis/GROUP/VERSION/..., after any prefix of a proxy. It reports false for discovery,
// and for all else that is not about a resource.
func Parse(req *http.Request) (r Request, ok bool) {
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	if root < 0 || slices.Contains(parts[:root], "openapi") {
		return Request{}, false
	}
	first := root + 2
	if parts[root] == "apis" {
		first++
	}
	if first >= len(parts) {
		return Request{}, false
	}
	if parts[root] == "apis" {
		r.Group = parts[root+1]
	}
	parts = parts[first:]

	if len(parts) > 1 && parts[0] == "namespaces" {
		r.Namespace = parts[1]
		// status and finalize are the subresources of a Namespace itself.
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	r.Resource = parts[0]
	if len(parts) > 1 {
		r.Name = parts[1]
	}
	if len(parts) > 2 {
		r.Resource += "/" + parts[2]
	}
	r.Verb = verb(req, r.Name != "")
	return r, true
}

func verb(req *http.Request, named bool) string {
	switch method, watch := req.Method, req.URL.Query().Get("watch"); {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodGet && !named && (watch == "true" || watch == "1"):
		return "watch"
	case method == http.MethodGet && !named:
		return "list"
	case method == http.MethodDelete && !named:
		return "deletecollection"
	default:
		return strings.ToLower(method)
	}
}

// Body returns the body without consuming it, or nil if that cannot be done.
func Body(req *http.Request) []byte {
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
