package writer_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// rig is a Writer on the fake client, in which time passes only when the test sleeps. All jobs are about one RoleBinding.
type rig struct {
	*testing.T
	writer *writer.Writer
	// store is the client behind the Writer, less the log and the hook.
	store client.Client

	mu     sync.Mutex
	writes []string
	// beforeWrite may delay or fail each write of the Writer.
	beforeWrite func(verb string) error
}

func withRig(t *testing.T, test func(r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		scheme := runtime.NewScheme()
		require.NoError(t, rbacv1.AddToScheme(scheme))
		store := fake.NewClientBuilder().WithScheme(scheme).Build()
		r := &rig{T: t, store: store}
		r.writer = writer.New(kube.New(interceptor.NewClient(store, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
				dryRun := (&client.CreateOptions{}).ApplyOptions(opts).DryRun
				return r.send("create", dryRun, func() error { return c.Create(ctx, obj, opts...) })
			},
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				dryRun := (&client.PatchOptions{}).ApplyOptions(opts).DryRun
				return r.send("patch", dryRun, func() error { return c.Patch(ctx, obj, patch, opts...) })
			},
			Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
				dryRun := (&client.DeleteOptions{}).ApplyOptions(opts).DryRun
				return r.send("delete", dryRun, func() error { return c.Delete(ctx, obj, opts...) })
			},
		}), "operator"))
		test(r)
	})
}

func (r *rig) send(verb string, dryRun []string, request func() error) error {
	if len(dryRun) > 0 {
		return request()
	}
	r.mu.Lock()
	r.writes = append(r.writes, verb)
	hook := r.beforeWrite
	r.mu.Unlock()
	if hook != nil {
		if err := hook(verb); err != nil {
			return err
		}
	}
	return request()
}

// takeWrites returns the verbs of the writes since the last call, without dry runs.
func (r *rig) takeWrites() (verbs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verbs, r.writes = r.writes, nil
	return verbs
}

func (r *rig) onWrite(hook func(verb string) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beforeWrite = hook
}

// onNextWrite runs hook once.
func (r *rig) onNextWrite(hook func() error) {
	r.onWrite(func(string) error {
		r.onWrite(nil)
		return hook()
	})
}

// occupyWorker starts a job that binds "first", and holds up its write. The jobs that are started before release is called
// make one batch. release forgets the first write.
func (r *rig) occupyWorker() (release func()) {
	released := make(chan struct{})
	r.onNextWrite(func() error {
		<-released
		return nil
	})
	first := r.start(r.Context(), binds("first"))
	r.takeWrites()
	return func() {
		close(released)
		require.NoError(r, (<-first).Err)
	}
}

// start returns once the job is answered, or waits for something.
func (r *rig) start(ctx context.Context, job *writer.Job) <-chan writer.Outcome {
	outcome := make(chan writer.Outcome, 1)
	go func() { outcome <- r.writer.Do(ctx, job) }()
	synctest.Wait()
	return outcome
}

func (r *rig) do(job *writer.Job) writer.Outcome { return r.writer.Do(r.Context(), job) }

// put makes the stored binding have just these subjects, as another tool would, and returns it.
func (r *rig) put(names ...string) *rbacv1.RoleBinding {
	r.Helper()
	live := r.stored()
	if live == nil {
		live = binding(names...)
		require.NoError(r, r.store.Create(r.Context(), live))
		return live
	}
	live.Subjects = users(names...)
	require.NoError(r, r.store.Update(r.Context(), live))
	return live
}

// stored returns nil if there is no binding.
func (r *rig) stored() *rbacv1.RoleBinding {
	r.Helper()
	live := &rbacv1.RoleBinding{}
	if err := r.store.Get(r.Context(), target().Key, live); err != nil {
		require.NoError(r, client.IgnoreNotFound(err))
		return nil
	}
	return live
}

func (r *rig) bound() (names []string) {
	for _, s := range r.stored().Subjects {
		names = append(names, s.Name)
	}
	return names
}

func users(names ...string) (subjects []rbacv1.Subject) {
	for _, name := range names {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: name})
	}
	return subjects
}

func binding(names ...string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "x"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:   users(names...),
	}
}

func target() plan.Target {
	return plan.Target{Kind: kinds.RoleBinding, Key: client.ObjectKey{Namespace: "ns", Name: "x"}, RecordKey: "record.rbackit/test"}
}

func jobOf(request plan.Request) *writer.Job {
	return &writer.Job{Kind: request.About().Kind, Key: request.About().Key, Request: request, Reads: &kube.Reads{}}
}

func binds(names ...string) *writer.Job {
	return jobOf(&plan.Ensure{Target: target(), Desired: binding(names...)})
}

func unbinds(names ...string) *writer.Job {
	return jobOf(&plan.RemoveSubjects{Target: target(), Subjects: users(names...)})
}

func deletes() *writer.Job { return jobOf(&plan.Release{Target: target()}) }

func with(job *writer.Job, change func(*writer.Job)) *writer.Job {
	change(job)
	return job
}

// listing gives job the copy that its caller has seen.
func listing(listed client.Object, job *writer.Job) *writer.Job {
	job.Listed = listed
	return job
}
