package access

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
)

// Request is what a [Policy] is asked about. A Policy must not change it.
type Request struct {
	// Owner is nil for a call without one. Object is as it would be stored, with what others have added, and is typed if it
	// is one of the seven kinds with built-in rules. Of an object that is applied, it is the desired one.
	Owner, Object client.Object
	// Role returns the Role or ClusterRole of a binding, as this Sync leaves it; it is an error if there is none. For any
	// other Object it returns nil.
	Role func(context.Context) (client.Object, error)
	// Foreign is set if Object is a ClusterRole.
	Foreign Foreign
}

// Foreign is what others have put on a ClusterRole, which [AtMost] does not hold against the caller. The zero value attributes
// everything to the caller.
type Foreign struct {
	// Labels holds their keys.
	Labels          []string
	AggregationRule bool
}

// Policy decides whether an operator may ensure an object; see ensure.Allow. It returns nil for yes, and an error that is
// [ErrDenied] for no, which revokes. Any other error means that it could not tell, which only adds nothing.
//
// It is asked in every reconcile, so it should read from a cache. It must not call the Ensurer.
type Policy func(context.Context, Request) error

// Anywhere allows every object. With it a namespaced owner may have objects in any namespace, and cluster-scoped ones. So use
// it only where the operator, and not the owner's author, chooses where they go.
func Anywhere() Policy { return anywhere }

func anywhere(context.Context, Request) error { return nil }

// OwnNamespace allows an owner the objects in its own namespace. An owner that is cluster-scoped gets cluster-scoped
// objects, and a Namespace also those in itself. It denies a call without an owner.
//
// It bounds reach, not rules: alone it permits binding cluster-admin there. Add [AtMost].
func OwnNamespace() Policy {
	return func(_ context.Context, r Request) error {
		namespace, err := namespaceInReach(r)
		if err != nil || namespace == r.Owner.GetNamespace() {
			return err
		}
		if isNamespace(r.Owner) && namespace == r.Owner.GetName() {
			return nil
		}
		return errs.Errorf(ErrDenied, "its owner may have objects only in its own namespace: leave this one out")
	}
}

// isNamespace also knows one that is Unstructured, or metadata alone.
func isNamespace(obj client.Object) bool {
	_, typed := obj.(*corev1.Namespace)
	return typed || obj.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Namespace")
}

// Namespaces allows an owner the objects in those namespaces for which allowed returns true, as when they consent by a
// label. It is asked about the owner's own namespace too. Only a cluster-scoped owner gets cluster-scoped objects, and a
// call without an owner gets none at all. A namespace that r does not have is denied, so r may be a cache that
// holds only those with the label of consent.
//
// r is usually the manager's client, which then needs to list and watch Namespaces. Watch them: consent that is withdrawn
// revokes at the owner's next Sync. Like [OwnNamespace], it bounds reach, not rules.
func Namespaces(r client.Reader, allowed func(owner client.Object, ns *corev1.Namespace) bool) Policy {
	get := namespaceGetter(r)
	return func(ctx context.Context, request Request) error {
		if r == nil || allowed == nil {
			return errs.Errorf(errs.ErrInvalid, "access.Namespaces was given nil: pass a reader and a function")
		}
		name, err := namespaceInReach(request)
		if err != nil || name == "" {
			return err
		}
		var namespace corev1.Namespace
		switch err := get(ctx, client.ObjectKey{Name: name}, &namespace); {
		case apierrors.IsNotFound(err):
			missing := errs.Errorf(errs.ErrMissing, "create it, or ask its administrator")
			return errs.Errorf(ErrDenied, "namespace %s does not exist, or does not consent to objects of this owner: %w", object.Quote(name), missing)
		case err != nil:
			return errs.Errorf(nil, "reading its namespace failed: %w", err)
		case !allowed(request.Owner, &namespace):
			return errs.Errorf(ErrDenied, "namespace %s does not consent to objects of this owner: ask its administrator, or leave it out", object.Quote(name))
		}
		return nil
	}
}

// namespaceGetter does not wait for a cache that may not list Namespaces, if r can ask the server about that.
func namespaceGetter(r client.Reader) func(context.Context, client.ObjectKey, *corev1.Namespace) error {
	c, canReview := r.(client.Client)
	if !canReview {
		return func(ctx context.Context, key client.ObjectKey, ns *corev1.Namespace) error {
			return r.Get(ctx, key, ns)
		}
	}
	server, k := kube.New(c, ""), kinds.Other(corev1.SchemeGroupVersion.WithKind("Namespace"), false, kinds.Typed, scheme.Scheme)
	return func(ctx context.Context, key client.ObjectKey, ns *corev1.Namespace) error {
		return server.Get(ctx, k, key, ns)
	}
}

// namespaceInReach returns the namespace of the Request's Object, unless no namespace could allow it.
func namespaceInReach(r Request) (string, error) {
	if object.IsNil(r.Object) {
		return "", errs.Errorf(errs.ErrInvalid, "the Request has no Object: set it")
	}
	namespace := r.Object.GetNamespace()
	if k, _ := kinds.BuiltInOf(r.Object); k != nil && !k.Namespaced {
		namespace = "" // manifests tend to give a ClusterRoleBinding one, which the server drops
	}
	switch {
	case object.IsNil(r.Owner):
		return "", errs.Errorf(ErrDenied, "the call has no owner, whose namespace a policy goes by: use ensure.OwnedBy or a Set")
	case namespace == "" && r.Owner.GetNamespace() != "":
		return "", errs.Errorf(ErrDenied, "it is cluster-scoped, and its owner is in a namespace: use a namespaced kind")
	}
	return namespace, nil
}
