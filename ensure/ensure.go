package ensure

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
)

// Ensure creates desired, or merges it into the stored object. It never changes desired.
//
// desired is typed or Unstructured. A ServiceAccount, Role, RoleBinding, ClusterRole, ClusterRoleBinding, ConfigMap or
// Secret is merged, as the typed methods say. Labels and annotations are set key by key, and rbackit's own keys are ignored.
// Owner references and finalizers are set on creation only.
//
// Any other kind, such as a Deployment, is written by a forced server-side apply, unless it has a [MergeWith] function.
// Desired holds only what you have an opinion on. A field that leaves it is removed, a change to one is undone, and what the
// server and others add stays; so does replicas, unless desired sets it. That is [ErrInvalid] with [Shared] or [Contribute].
// docs/applying.md has the details.
//
// A copy of a live object, known by its UID or resourceVersion, will do, also for another namespace: its server-set
// metadata, owner references and finalizers are ignored, and so are the keys by which Argo CD, Flux, Helm, kapp, kpt, Rancher and
// ApplySets track objects, app.kubernetes.io/instance among them. Annotations that hold a whole object, such as kubectl's
// last-applied, and the namespace of a cluster-scoped object are always ignored.
//
// A call without an owner is [ErrNotOwned] if it would add rules to an object that another manager's owner holds, or change
// or remove a label, an annotation or data of that owner's, also once the object is retained. The call may add entries, and
// remove subjects and rules. What a [MergeWith] function changes is not checked, here or for a new sharer.
//
// The error is the Result's Err if the call Failed, and otherwise nil.
func (e *Ensurer) Ensure(ctx context.Context, desired client.Object, opts ...Option) (Result, error) {
	s := e.settings(opts)
	c := syncer.Call{Intent: syncer.Ensure, Options: &s.options}
	return e.do(ctx, &c, s, desired, func() error {
		if err := e.checkNamespace(&c); err != nil {
			return err
		}
		err := e.setEnsureRequest(&c, s, desired)
		if err == nil && c.Holder != nil {
			c.Refusal = cmp.Or(c.CheckReach(), e.syncer.CheckCleanUp(&c))
		}
		return err
	})
}

// EnsureServiceAccount is [Ensurer.Ensure] for a ServiceAccount. Secrets and image pull secrets are added by name, and others'
// stay. An unset AutomountServiceAccountToken is no opinion.
func (e *Ensurer) EnsureServiceAccount(ctx context.Context, desired *corev1.ServiceAccount, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureRole is [Ensurer.Ensure] for a Role. Its rules are replaced when they grant something else than desired's,
// whatever their order and grouping; no rules means none. See [AdditiveRules] for a role that others add to.
//
// A rule with no ResourceNames grants every object, so build computed lists with merge.NamedRule. A list that is empty
// but not nil is [ErrInvalid].
func (e *Ensurer) EnsureRole(ctx context.Context, desired *rbacv1.Role, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureClusterRole is [Ensurer.EnsureRole] for a ClusterRole. Its AggregationRule becomes desired's. With one, rules are
// neither compared nor written: the cluster fills them in.
func (e *Ensurer) EnsureClusterRole(ctx context.Context, desired *rbacv1.ClusterRole, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureRoleBinding is [Ensurer.Ensure] for a RoleBinding. Desired's subjects are added, and others' stay, so this is
// also how to add one subject. Another RoleRef is [ErrImmutable], unless [Recreate] is given.
func (e *Ensurer) EnsureRoleBinding(ctx context.Context, desired *rbacv1.RoleBinding, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureClusterRoleBinding is [Ensurer.EnsureRoleBinding] for a ClusterRoleBinding. Its ServiceAccounts need a namespace.
func (e *Ensurer) EnsureClusterRoleBinding(ctx context.Context, desired *rbacv1.ClusterRoleBinding, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureConfigMap is [Ensurer.Ensure] for a ConfigMap. Data and BinaryData are set key by key, and others' keys stay. An
// unset Immutable is no opinion. Other data for an immutable ConfigMap is [ErrImmutable], unless [Recreate] is given.
func (e *Ensurer) EnsureConfigMap(ctx context.Context, desired *corev1.ConfigMap, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureSecret is [Ensurer.EnsureConfigMap] for a Secret; StringData counts as Data. An unset Type is no opinion, and
// another one is [ErrImmutable]. No value reaches a change, an error, a log or an event. See [Uncached] for how to avoid
// an informer over every Secret.
//
// Masking a value that a server's error quotes keeps the error's class, and also covers an owner, and a call that has only
// metadata.
func (e *Ensurer) EnsureSecret(ctx context.Context, desired *corev1.Secret, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

// EnsureMetadata is [Ensurer.Ensure] with [MetadataOnly].
func (e *Ensurer) EnsureMetadata(ctx context.Context, desired client.Object, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, append([]Option{MetadataOnly()}, opts...)...)
}

// EnsureAbsent deletes the object of any kind that obj names. If there is none the result is Unchanged. A binding or
// role that finalizers would keep is emptied first, so Deleted means revoked.
//
// With [OwnedBy] it releases that owner's claim, which deletes the object only if nobody else holds it and it is
// not retained (see [Retain]), and skips an object that the owner does not hold. Without, it refuses an object that an
// owner holds with [ErrNotOwned].
func (e *Ensurer) EnsureAbsent(ctx context.Context, obj client.Object, opts ...Option) (Result, error) {
	s := e.settings(opts)
	c := syncer.Call{Intent: syncer.Remove, Options: &s.options}
	return e.do(ctx, &c, s, obj, func() error {
		c.Request = syncer.NewRelease(&c, e.syncer.Target(&c))
		return checkRemovalOptions(&c, s)
	})
}

// RemoveSubjects takes every spelling of subjects out of the RoleBinding or ClusterRoleBinding that binding names,
// whoever added them. It leaves the binding in place, even if empty. If there is none the result is Unchanged.
//
// With [OwnedBy] it skips a binding that the owner does not hold, and a contributor can remove only what it added. To
// add a subject, use [Ensurer.EnsureRoleBinding] or [Ensurer.EnsureClusterRoleBinding].
func (e *Ensurer) RemoveSubjects(ctx context.Context, binding client.Object, subjects []rbacv1.Subject, opts ...Option) (Result, error) {
	s := e.settings(opts)
	c := syncer.Call{Intent: syncer.RemoveSubjects, Options: &s.options}
	return e.do(ctx, &c, s, binding, func() error {
		c.Request = &plan.RemoveSubjects{Target: e.syncer.Target(&c), Subjects: subjects}
		return checkSubjectRemoval(&c, s, subjects)
	})
}

// RemoveSubjectsFunc is [Ensurer.RemoveSubjects] for the subjects that remove picks. It is asked about the binding as
// that is when the write is made, and sees each ServiceAccount with its namespace filled in.
func (e *Ensurer) RemoveSubjectsFunc(ctx context.Context, binding client.Object, remove func(rbacv1.Subject) bool, opts ...Option) (Result, error) {
	s := e.settings(opts)
	c := syncer.Call{Intent: syncer.RemoveSubjects, Options: &s.options}
	return e.do(ctx, &c, s, binding, func() error {
		c.Request = &plan.RemoveSubjects{Target: e.syncer.Target(&c), Unwanted: remove}
		err := checkSubjectRemoval(&c, s, nil)
		if err == nil && remove == nil {
			return errs.Errorf(ErrInvalid, "the function that picks subjects is nil: pass one")
		}
		return err
	})
}

// do is the way of every call on one object. setRequest runs once c has been identified.
func (e *Ensurer) do(ctx context.Context, c *syncer.Call, s *settings, obj client.Object, setRequest func() error) (result Result, _ error) {
	start := s.options.Now()
	err := e.identifySingle(c, s, obj)
	if err == nil {
		err = setRequest()
	}
	if err == nil {
		e.syncer.Do(ctx, c)
	} else {
		c.Fail(err)
	}
	c.Outcome.Took = syncer.Since(start)
	result = resultOf(c)
	s.reporter.report(ctx, c, &result)
	return result, result.failure()
}
