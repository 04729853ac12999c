package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ensure"
)

// sccAnnotation is how a namespace asks for an SCC other than the default.
const sccAnnotation = "operator.tekton.dev/scc"

// wanted is what one namespace should have.
type wanted struct {
	*ensure.Set
	// withheld says what was left out of the Set, and why. Trying again will not help: a watch tells when it is settled.
	withheld error
}

func (s *syncer) reconcileNamespace(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	p, err := s.loadPolicy(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	ns, err := s.namespace(ctx, req.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if p.invalid != nil && isLive(ns) {
		return reconcile.Result{}, nil // a typing mistake must not deselect every namespace
	}
	if p.deleting != nil && ns != nil {
		return reconcile.Result{}, nil // an empty Set would delete what Finalize retains for --cascade=orphan
	}

	// Sync removes all that the Set lacks, so a namespace that is not selected needs no code of its own.
	want, selected := wanted{Set: s.sets.For(p.config).Scope(req.Name)}, p.selects(ns)
	if selected {
		if err := s.describe(ctx, p, ns, &want); err != nil {
			return reconcile.Result{}, err
		}
	}
	results, err := want.Sync(ctx)
	err = errors.Join(err, s.syncSubject(ctx, p, req.Name, p.shares(ns), results))

	if ns == nil {
		s.ledger.forget(req.Name)
	} else {
		s.ledger.record(req.Name, p, selected, errors.Join(want.withheld, skippedAsForeign(req.Name, results...), err))
	}
	return reconcile.Result{}, err
}

// namespace returns the cache's own object, or nil if there is none.
func (s *syncer) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{}
	if err := s.client.Get(ctx, client.ObjectKey{Name: name}, ns, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return ns, nil
}

// isForeign reports whether the cache has an object of this name that somebody else made. It reads into empty.
func (s *syncer) isForeign(ctx context.Context, namespace, name string, empty client.Object) (bool, error) {
	err := s.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, empty, client.UnsafeDisableDeepCopy)
	return err == nil && !isOurs(empty), client.IgnoreNotFound(err)
}

// describe adds what a selected namespace should have. It reads the cache only.
func (s *syncer) describe(ctx context.Context, p *policy, ns *corev1.Namespace, want *wanted) error {
	if err := s.describeAccount(ctx, p, ns.Name, want); err != nil {
		return err
	}
	if p.editBinding {
		want.Add(accountBinding(ns.Name, editBindingName, roleRef("ClusterRole", "edit")))
	}
	if p.caBundles {
		want.Add(trustedBundle(ns.Name)).Add(serviceBundle(ns.Name))
	}
	if p.sccBinding {
		return s.describeSCC(ctx, p, ns, want)
	}
	return nil
}

func (s *syncer) describeAccount(ctx context.Context, p *policy, namespace string, want *wanted) error {
	secrets, err := s.boundSecrets(ctx, p, namespace)
	if err != nil {
		return err
	}
	if p.account {
		want.Add(account(namespace, secrets), ensure.WhenForeign(ensure.Contribute))
		return nil
	}
	// A user's account still gets its Secrets. The controller's own is left out, and so deleted.
	usersOwn, err := s.isForeign(ctx, namespace, accountName, &corev1.ServiceAccount{})
	if usersOwn && len(secrets) > 0 {
		want.Add(account(namespace, secrets), ensure.WhenForeign(ensure.Contribute), ensure.UpdateOnly())
	}
	return err
}

func (s *syncer) boundSecrets(ctx context.Context, p *policy, namespace string) (names []string, err error) {
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	if err := s.client.List(ctx, &secrets, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range secrets.Items {
		if p.bindsSecret(&secrets.Items[i]) {
			names = append(names, secrets.Items[i].Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (s *syncer) describeSCC(ctx context.Context, p *policy, ns *corev1.Namespace, want *wanted) (err error) {
	var role rbacv1.RoleRef
	var foreign bool
	switch asked := ns.Annotations[sccAnnotation]; {
	case asked == "":
		role = roleRef("ClusterRole", sccClusterRoleName)
		foreign, err = s.isForeign(ctx, "", role.Name, &rbacv1.ClusterRole{})
	case p.allowsSCC(asked):
		want.Add(sccRole(ns.Name, asked))
		role = roleRef("Role", sccRoleName)
		foreign, err = s.isForeign(ctx, ns.Name, role.Name, &rbacv1.Role{})
	default:
		// Not even the default: it may allow more than what was asked for.
		want.withheld = fmt.Errorf("the SCC %.253q is not in spec.scc.allowed, so the account gets none: allow it, or change the annotation %s",
			asked, sccAnnotation)
		s.recorder.Eventf(ns.DeepCopy(), nil, corev1.EventTypeWarning, "SCCNotAllowed", "Sync", "%v", want.withheld)
		return nil
	}
	// Sync would not make a binding to a foreign role, but one that was made before the role was replaced must go too.
	if foreign {
		want.withheld = fmt.Errorf("%s %s is somebody else's, so the account is not bound to it: delete or rename it", role.Kind, role.Name)
		return nil
	}
	want.Add(accountBinding(ns.Name, sccBindingName, role))
	return err
}
