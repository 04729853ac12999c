package ensuretest

import (
	"context"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Request is one call of a client.
type Request struct {
	// Verb is get, list, create, update, patch, apply, delete or deletecollection.
	Verb, Kind  string
	Key         client.ObjectKey
	Subresource string
	DryRun      bool
}

// String returns a text such as "patch RoleBinding team-a/backup".
func (r Request) String() string {
	text := r.Verb + " " + object.Name(r.Kind, r.Key)
	if r.Subresource != "" {
		text += " " + r.Subresource
	}
	if r.DryRun {
		text += " (dry run)"
	}
	return text
}

func (r Request) writes() bool {
	return r.Verb != "get" && r.Verb != "list" && !r.DryRun && r.Kind != "SelfSubjectReview" && r.Kind != "SelfSubjectAccessReview"
}

// Recorder is a client that remembers its calls, whether or not they succeed. It is safe for concurrent use.
type Recorder struct {
	client.Client
	mu       sync.Mutex
	requests []Request
}

// Record wraps c. If c has a cache, the reads that it answers are recorded too.
func Record(c client.Client) *Recorder {
	r := &Recorder{}
	r.Client = hooked{c, func(_ context.Context, request Request, _ client.Object) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, request)
		return nil
	}}
	return r
}

// Requests returns the calls since the last Reset, oldest first.
func (r *Recorder) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Writes is Requests without reads, dry runs and the reviews in which a client asks about itself.
func (r *Recorder) Writes() []Request {
	return slices.DeleteFunc(r.Requests(), func(request Request) bool { return !request.writes() })
}

// Reset forgets the calls so far.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

// TestingT is the part of *testing.T that an assertion needs.
type TestingT interface {
	Helper()
	Errorf(format string, args ...any)
}

// AssertIdempotent runs reconcile twice, and fails the test if either run returns an error, or the second one writes
// through recorder. It reports whether the assertion held.
func AssertIdempotent(t TestingT, recorder *Recorder, reconcile func() error) bool {
	t.Helper()
	if err := reconcile(); err != nil {
		t.Errorf("the first reconcile failed: %v", err)
		return false
	}
	before := len(recorder.Writes())
	if err := reconcile(); err != nil {
		t.Errorf("the second reconcile failed: %v", err)
		return false
	}
	if writes := recorder.Writes(); len(writes) > before {
		t.Errorf("the second reconcile should have found nothing to do, but sent %q", writes[before:])
		return false
	}
	return true
}
