package faults_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// network is the faulty way from one replica to the server.
type network struct {
	calm     *atomic.Bool
	injected *atomic.Int64
	// tamper edits the body of each write.
	tamper func([]byte) []byte

	mu     sync.Mutex
	random *rand.Rand
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (n *network) roll(sides int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.IntN(sides)
}

func (n *network) delay(longest time.Duration) {
	if !n.calm.Load() {
		<-time.After(time.Duration(n.roll(int(longest))))
	}
}

// failing delays requests, answers some itself, and drops some replies.
func (n *network) failing(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		// A write that has left is not called back by its context. Nor may a connection keep that context alive.
		r = r.Clone(context.Background())
		write, fault := r.Method != http.MethodGet, n.roll(100)
		if write && n.tamper != nil {
			body, _ := io.ReadAll(r.Body)
			edited := string(n.tamper(body))
			r.Body, r.GetBody, r.ContentLength = io.NopCloser(strings.NewReader(edited)), nil, int64(len(edited))
		}
		if n.calm.Load() {
			return next.RoundTrip(r)
		}
		if n.roll(4) == 0 {
			n.delay(5 * time.Millisecond)
		}
		switch {
		case fault < 2:
			return n.answer(r, http.StatusTooManyRequests, "TooManyRequests"), nil
		case fault < 4:
			return n.answer(r, http.StatusInternalServerError, "InternalError"), nil
		case fault < 9 && write:
			return n.answer(r, http.StatusConflict, "Conflict"), nil
		}
		response, err := next.RoundTrip(r)
		if err != nil || fault >= 15 || !write {
			return response, err
		}
		response.Body.Close()
		if fault < 11 {
			return n.answer(r, http.StatusInternalServerError, "InternalError"), nil
		}
		n.injected.Add(1)
		return nil, errors.New("the reply was dropped")
	})
}

func (n *network) answer(r *http.Request, code int, reason string) *http.Response {
	n.injected.Add(1)
	return statusResponse(r, code, reason)
}

func statusResponse(r *http.Request, code int, reason string) *http.Response {
	status := fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected","reason":%q,"code":%d}`, reason, code)
	return jsonResponse(r, code, status)
}

func jsonResponse(r *http.Request, code int, body string) *http.Response {
	return &http.Response{
		StatusCode: code, Request: r, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body)),
	}
}

// lagging holds back what watches deliver.
func (n *network) lagging(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && r.URL.Query().Has("watch") {
			response.Body = slowBody{response.Body, n}
		}
		return response, err
	})
}

type slowBody struct {
	io.ReadCloser
	network *network
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.network.roll(8) == 0 {
		b.network.delay(200 * time.Millisecond)
	}
	return n, err
}
