package ensure

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// roleSource tells policies about the roles of bindings, for one Sync or one single call. The calls of bindings use it
// at once, while no role is being written.
type roleSource struct {
	core *core
	opts *settings
	// members is nil outside a Sync.
	members map[kinds.Key]*member

	mu sync.Mutex
	// live holds the roles that have been read from the API server, and are no members.
	live map[kinds.Key]client.Object
}

func (s *roleSource) isDenied(role kinds.Key) bool {
	m := s.members[role]
	return m != nil && m.denied
}

// get returns a copy of the role as the Sync leaves it.
func (s *roleSource) get(ctx context.Context, role kinds.Key) (obj client.Object, err error) {
	k, m := kinds.KindOfRole(role), s.members[role]
	if m != nil && m.call.kind == k {
		obj = m.result.stored
	}
	if obj == nil {
		if obj, err = s.read(ctx, k, role, m != nil); err != nil {
			return nil, errs.About(k.GVK.Kind, role.Object, k.Explain(err))
		}
	}
	// A role that is about to gain rules has not been written yet, and in a dry run none has.
	if m != nil && m.call.kind == k && (m.result.Operation == "" || m.result.DryRun && m.result.Changed()) {
		obj = m.wouldStore(obj)
	}
	if obj == nil {
		return nil, errs.Errorf(ErrMissing, "%s does not exist: create it first", object.Name(k.GVK.Kind, role.Object))
	}
	obj = object.Copy(obj)
	obj.GetObjectKind().SetGroupVersionKind(k.GVK)
	return obj, nil
}

// read asks the cache only for a kind in Manages. For another it would start an informer, which hangs without permissions
// that nobody has asked the operator's author for.
func (s *roleSource) read(ctx context.Context, k *kinds.Kind, role kinds.Key, isMember bool) (client.Object, error) {
	job := writer.Job{Kind: k, Key: role.Object, Reads: &s.opts.reads, Live: true}
	for _, managed := range s.opts.manages {
		if gvk, _ := object.Kind(managed, s.opts.scheme); gvk == k.GVK {
			job.Live = false
		}
	}
	if !job.Live || isMember {
		return s.core.writer.Get(ctx, &job)
	}
	s.mu.Lock() // so that a hundred bindings of "view" make one request
	defer s.mu.Unlock()
	obj, known := s.live[role]
	if known {
		return obj, nil
	}
	obj, err := s.core.writer.Get(ctx, &job)
	if err == nil {
		if s.live == nil {
			s.live = map[kinds.Key]client.Object{}
		}
		s.live[role] = obj
	}
	return obj, err
}

// wouldStore returns what the member's write would make of stored, which may be nil.
func (m *member) wouldStore(stored client.Object) client.Object {
	request := m.call.request
	if ensuring, ok := request.(*plan.Ensure); ok {
		unstopped := *ensuring
		unstopped.StopAtNewRules = false
		request = &unstopped
	}
	if m.err != nil || request == nil {
		return stored
	}
	if d := plan.Decide(request, stored); d.Op != plan.None {
		return d.Next
	}
	return stored
}
