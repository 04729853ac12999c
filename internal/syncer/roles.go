package syncer

import (
	"context"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/writer"
)

// roleSource is the policy.Roles of one Sync or one single call.
type roleSource struct {
	writer  *writer.Writer
	options *Options
	// members is nil outside a Sync.
	members map[kinds.Key]*Call

	mu sync.Mutex
	// live holds the roles that have been read from the API server, and are no members.
	live map[kinds.Key]client.Object
}

// IsDenied implements policy.Roles.
func (s *roleSource) IsDenied(role kinds.Key) bool {
	m := s.members[role]
	return m != nil && m.status == denied
}

// Get implements policy.Roles.
func (s *roleSource) Get(ctx context.Context, role kinds.Key) (obj client.Object, err error) {
	k, m := kinds.KindOfRole(role), s.members[role]
	isWholeMember := m != nil && m.Kind == k
	if isWholeMember {
		obj = m.Outcome.Stored
	}
	if obj == nil {
		if obj, err = s.read(ctx, k, role, m != nil); err != nil {
			return nil, errs.About(k.GVK.Kind, role.Object, k.Explain(err))
		}
	}
	// A role that is about to gain rules has not been written yet, and in a dry run none has.
	if isWholeMember && (!m.hasEnded() || m.Options.DryRun && m.Outcome.changed()) {
		obj = m.wouldStore(obj)
	}
	if obj == nil {
		return nil, errs.Errorf(errs.ErrMissing, "%s does not exist: create it first", object.Name(k.GVK.Kind, role.Object))
	}
	obj = object.Copy(obj)
	obj.GetObjectKind().SetGroupVersionKind(k.GVK)
	return obj, nil
}

// read asks the cache only for a kind in Manages. For another it would start an informer, which hangs without permissions
// that nobody has asked the operator's author for.
func (s *roleSource) read(ctx context.Context, k *kinds.Kind, role kinds.Key, isMember bool) (client.Object, error) {
	isManaged := slices.ContainsFunc(s.options.Manages, func(managed client.Object) bool {
		gvk, _ := object.Kind(managed, s.options.Scheme)
		return gvk == k.GVK
	})
	job := writer.Job{Kind: k, Key: role.Object, Reads: &s.options.Reads, Live: !isManaged}
	if isManaged || isMember {
		return s.writer.Get(ctx, &job)
	}
	s.mu.Lock() // so that a hundred bindings of "view" make one request
	defer s.mu.Unlock()
	if obj, known := s.live[role]; known {
		return obj, nil
	}
	obj, err := s.writer.Get(ctx, &job)
	if err == nil {
		if s.live == nil {
			s.live = map[kinds.Key]client.Object{}
		}
		s.live[role] = obj
	}
	return obj, err
}
