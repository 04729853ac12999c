package requestlog

import "strings"

// Request is one HTTP request for a resource.
type Request struct {
	// Verb is as RBAC names it: get, list, create, patch, update, delete or deletecollection.
	Verb string
	// Resource is the plural, with any subresource: "configmaps", "pods/status".
	Resource  string
	Namespace string
	// Name is empty for a list. For a create it comes from the body.
	Name   string
	DryRun bool
	// Optional is set for the lists and reviews by which rbackit looks for what a cache or Manages leaves out.
	Optional bool
	// Sent is the size of the request's body, in bytes.
	Sent int
	// Status is the HTTP status, or 0 if no answer had come.
	Status int
}

// String returns a line such as "patch rolebindings team-a/backup".
func (r Request) String() string {
	s := r.Verb + " " + r.Resource
	switch {
	case r.Namespace != "" && r.Name != "":
		s += " " + r.Namespace + "/" + r.Name
	case r.Namespace != "":
		s += " in " + r.Namespace
	case r.Name != "":
		s += " " + r.Name
	}
	if r.DryRun {
		s += " (dry run)"
	}
	return s
}

// Requests are in the order in which they were sent.
type Requests []Request

// Writes returns the requests that asked for a change, refused ones included.
// Dry runs and reviews, which store nothing, are left out.
func (rs Requests) Writes() Requests {
	var writes Requests
	for _, r := range rs {
		if r.Verb != "get" && r.Verb != "list" && !r.DryRun && !strings.HasSuffix(r.Resource, "reviews") {
			writes = append(writes, r)
		}
	}
	return writes
}

// Required returns the requests that are not Optional.
func (rs Requests) Required() Requests {
	var required Requests
	for _, r := range rs {
		if !r.Optional {
			required = append(required, r)
		}
	}
	return required
}

// Verbs returns each request's verb, or nil if there are no requests.
func (rs Requests) Verbs() []string {
	var verbs []string
	for _, r := range rs {
		verbs = append(verbs, r.Verb)
	}
	return verbs
}

// String joins the requests with commas.
func (rs Requests) String() string {
	lines := make([]string, len(rs))
	for i, r := range rs {
		lines[i] = r.String()
	}
	return strings.Join(lines, ", ")
}
