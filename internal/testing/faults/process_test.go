package faults_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

// legacyManager wrote some Deployments before the operator used rbackit.
const legacyManager = "manager"

// process is one life of a supervisor's operator: an Ensurer that starts with no memory, on some replica's cache and network.
// Its requests come from several goroutines.
type process struct {
	replica     *replica
	rbac        *ensure.Ensurer
	concurrency int
	// counted is in the path of each write that counts as traffic.
	counted string

	// running is held for reading by each request, so that stop can wait for those that have left.
	running sync.RWMutex
	dead    atomic.Bool

	// mu guards the rest, which is about the counted writes of the current call.
	mu       sync.Mutex
	traffic  traffic
	inFlight int
	// trap runs once, just before the write with the number trapAt.
	trap   func()
	trapAt int
}

// traffic counts a call's writes.
type traffic struct {
	writes, mostAtOnce int
	trapped            bool
}

// restart replaces the deployer's process. Its new cache may be behind what the last one has written.
func (d *deployer) restart() {
	_, cached := d.replaceProcess("/deployments")
	d.process.rbac = ensure.New(cached, d.edition.manager, ensure.Manages(&appsv1.Deployment{}), ensure.ServerSideApply(legacyManager),
		ensure.Allow(access.Anywhere()), ensure.Concurrency(d.process.concurrency), only(d.edition != original, ensure.Succeeds(d.edition.former())))
	for _, w := range d.workloads {
		d.unseen.Insert(w.at)
	}
}

// stop returns once no write of the process can land any more.
func (p *process) stop() {
	p.running.Lock()
	defer p.running.Unlock()
	p.dead.Store(true)
}

// arm has trap run before the nth write from now, which may be between two steps of one apply.
func (p *process) arm(n int, trap func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap, p.trapAt = trap, n
}

// endCall returns the call's traffic, and forgets a trap that it has not reached.
func (p *process) endCall() traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	counted := p.traffic
	p.traffic, p.trap = traffic{}, nil
	return counted
}

func (p *process) transport(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		p.running.RLock()
		defer p.running.RUnlock()
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, p.counted) {
			p.beginWrite()
			defer p.endWrite()
		}
		if p.dead.Load() {
			return statusResponse(r, http.StatusUnauthorized, "Unauthorized"), nil // which is not retried, so the call ends soon
		}
		return next.RoundTrip(r)
	})
}

func (p *process) beginWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight++
	p.traffic.writes++
	p.traffic.mostAtOnce = max(p.traffic.mostAtOnce, p.inFlight)
	if p.trap != nil && p.traffic.writes == p.trapAt {
		p.traffic.trapped = true
		p.trap()
	}
}

func (p *process) endWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
}
