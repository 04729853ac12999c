// Package requestlog records the HTTP requests that a Kubernetes client sends,
// to show what a call costs the API server.
package requestlog

import (
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
)

// Log records requests, except discovery and watches. The zero value is ready,
// and it is safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	requests []*Request
}

// Wrap returns a copy of config whose clients record in l.
func (l *Log) Wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &recorder{log: l, next: next}
	})
	return config
}

// Take returns the requests sent since the last Take, or nil if there were none.
func (l *Log) Take() Requests {
	l.mu.Lock()
	defer l.mu.Unlock()
	var taken Requests
	for _, r := range l.requests {
		taken = append(taken, *r)
	}
	l.requests = nil
	return taken
}

type recorder struct {
	log  *Log
	next http.RoundTripper
}

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	request, ok := describe(req)
	if !ok {
		return r.next.RoundTrip(req)
	}
	// Recorded before it is sent, so that whoever sees its effect finds it in the log.
	r.log.mu.Lock()
	r.log.requests = append(r.log.requests, &request)
	r.log.mu.Unlock()

	resp, err := r.next.RoundTrip(req)
	if err == nil {
		r.log.mu.Lock()
		request.Status = resp.StatusCode
		r.log.mu.Unlock()
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the real transport, to close idle connections.
func (r *recorder) WrappedRoundTripper() http.RoundTripper {
	return r.next
}
