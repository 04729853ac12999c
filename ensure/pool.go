package ensure

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/kinds"
)

// pool runs the work of up to limit calls at once, for one Sync, Finalize or sweep.
//
// Only the caller's goroutine uses the pool, and it finishes the calls in the order in which they were started. So a
// call's finish may touch what calls share, and tell the user. Its work may touch only that call, the core and the
// owner guard, and the caller must leave the call alone meanwhile.
type pool struct {
	// limit is less than two for a pool that does all work on the caller's goroutine.
	limit int
	// unfinished holds the tasks in the order of starting, and running counts those whose work has not ended.
	unfinished []*task
	running    int
	ended      chan *task
	// latest holds the done channel of the last task on each object.
	latest map[kinds.Key]chan struct{}
}

type task struct {
	finish  func()
	running bool
	cancel  context.CancelFunc
	// done is closed when the work has ended, and after is that of the task that it waits for, or nil.
	done, after chan struct{}
	// abort is set if the work did not return, and ends the caller's goroutine in the same way.
	abort func()
}

// start runs work as soon as there is room, and finish after that of every earlier call.
func (p *pool) start(ctx context.Context, work func(context.Context), finish func()) {
	p.startOn(ctx, kinds.Key{}, work, finish)
}

// startOn is start for work that follows all earlier work on its object, unless that is the zero Key. The Collector
// releases an object once for each owner, and each time the version that it has read: together, all but one would conflict.
func (p *pool) startOn(ctx context.Context, object kinds.Key, work func(context.Context), finish func()) {
	if p.limit < 2 {
		work(ctx)
		finish()
		return
	}
	for p.running == p.limit {
		p.awaitOne()
	}
	if p.ended == nil {
		p.ended, p.latest = make(chan *task), map[kinds.Key]chan struct{}{}
	}
	t := &task{finish: finish, running: true, done: make(chan struct{}), after: p.latest[object]}
	if object != (kinds.Key{}) {
		p.latest[object] = t.done
	}
	ctx, t.cancel = context.WithCancel(ctx)
	p.unfinished = append(p.unfinished, t)
	p.running++
	go t.run(ctx, work, p.ended)
}

// then is start for a call that has no work left.
func (p *pool) then(finish func()) {
	if len(p.unfinished) == 0 {
		finish()
	} else {
		p.unfinished = append(p.unfinished, &task{finish: finish})
	}
}

// wait finishes all calls.
func (p *pool) wait() {
	for p.running > 0 {
		p.awaitOne()
	}
}

func (p *pool) awaitOne() {
	ended := p.receive()
	if ended.abort != nil {
		cancelRunning(p.unfinished[slices.Index(p.unfinished, ended):]) // what they wrote would never be reported
	}
	for len(p.unfinished) > 0 && !p.unfinished[0].running {
		next := p.unfinished[0]
		p.unfinished = p.unfinished[1:]
		if next.abort != nil {
			next.abort()
		}
		next.finish()
	}
	if ended.abort != nil {
		p.wait() // earlier calls are still reported, but no later one is started
	}
}

func (p *pool) receive() *task {
	t := <-p.ended
	t.running = false
	p.running--
	return t
}

// abandon must be deferred. If a panic ends the caller, say an observer's, no user's function may go on running.
func (p *pool) abandon() {
	cancelRunning(p.unfinished)
	for p.running > 0 {
		p.receive()
	}
}

func cancelRunning(tasks []*task) {
	for _, t := range tasks {
		if t.running {
			t.cancel()
		}
	}
}

// run hands a panic on to the caller, where controller-runtime recovers it: here it would end the process.
func (t *task) run(ctx context.Context, work func(context.Context), ended chan<- *task) {
	defer func() {
		if cause := recover(); cause != nil {
			stack := debug.Stack()
			t.abort = func() {
				log.FromContext(ctx).Error(fmt.Errorf("%v", cause), "A concurrent call panicked", "stack", string(stack))
				panic(cause)
			}
		}
		t.cancel()
		close(t.done)
		ended <- t
	}()
	if t.after != nil {
		<-t.after
	}
	t.abort = runtime.Goexit
	work(ctx)
	t.abort = nil
}
