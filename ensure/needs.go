package ensure

import (
	"fmt"
	"slices"

	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
)

// Needs returns the verbs that this Ensurer's Sets use, by [Manages], [InNamespaces], [Uncached], [Events] and
// [WithoutFinalizer]. owners are empty objects of the owners' kinds, which are taken to be watched unless they are Uncached.
// With [access.Granted] for what the Sets grant, it is the operator's role: give it to [access.Check] at start-up.
//
// It leaves out what policies read, the owners' status, leader election, the kinds of other Ensurers, and a managed kind
// that the cluster does not serve. It makes no request but for discovery.
//
// It also covers the Collector. With [InNamespaces], the owners are taken to be there too. It leaves out single calls on other
// kinds and, with [WithoutFinalizer], the patch that removes a finalizer which is there. It limits nothing by name.
func (e *Ensurer) Needs(owners ...client.Object) (access.Permissions, error) {
	s := e.settings(nil)
	managed, err := e.managed(s)
	if err != nil {
		return access.Permissions{}, err
	}
	needs := needs{client: e.syncer.Client, opts: s}
	for _, k := range managed {
		if _, err := needs.add(k, "list", "create", "patch", "delete"); err != nil && !meta.IsNoMatchError(err) {
			return access.Permissions{}, errs.About(k.GVK.Kind, client.ObjectKey{}, err)
		}
	}
	for i, owner := range owners {
		if err := needs.addOwner(owner); err != nil {
			return access.Permissions{}, fmt.Errorf("owner %d: %w", i+1, err)
		}
	}
	if len(owners) == 0 {
		needs.addEvents(e.syncer.Client.Namespaces()...)
	}
	return access.Permissions{}.With(needs.parts...), nil
}

// needs is one call of Needs.
type needs struct {
	client *kube.Client
	opts   *settings
	parts  []access.Permissions
}

// add notes verbs on k, and those for reading it.
func (n *needs) add(k *kinds.Kind, verbs ...string) (namespaced bool, _ error) {
	rule := rbacv1.PolicyRule{APIGroups: []string{k.GVK.Group}, Verbs: slices.Concat(verbs, []string{"get"})}
	if !n.opts.options.Reads.IsUncached(k) {
		rule.Verbs = append(rule.Verbs, "list", "watch")
	}
	if k.Form == kinds.BuiltIn {
		rule.Resources, namespaced = []string{k.Resource()}, k.Namespaced
	} else {
		mapping, err := n.client.Mapping(k.GVK)
		if err != nil {
			return false, err
		}
		rule.Resources, namespaced = []string{mapping.Resource.Resource}, mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	if namespaced {
		n.addIn(n.client.Namespaces(), rule)
	} else {
		n.addIn([]string{""}, rule)
	}
	return namespaced, nil
}

func (n *needs) addOwner(owner client.Object) error {
	k, err := n.client.KindOf(owner, false)
	if err != nil {
		return err
	}
	verbs := []string{"patch"}
	if n.opts.flags.has(withoutFinalizer) {
		verbs = nil
	}
	switch namespaced, err := n.add(k, verbs...); {
	case meta.IsNoMatchError(err):
		return errs.Errorf(ErrMissing, "the cluster does not serve %s (%w): install the CRD, or give a clientset the option Dynamic", k.GVK.Kind, err)
	case err != nil:
		return errs.About(k.GVK.Kind, client.ObjectKey{}, err)
	case namespaced:
		n.addEvents(n.client.Namespaces()...)
	default:
		n.addEvents(metav1.NamespaceDefault) // where the events about cluster-scoped objects go
	}
	return nil
}

func (n *needs) addEvents(namespaces ...string) {
	if n.opts.reporter.recorder != nil {
		n.addIn(namespaces, rbacv1.PolicyRule{APIGroups: []string{eventsv1.GroupName}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}})
	}
}

func (n *needs) addIn(namespaces []string, rule rbacv1.PolicyRule) {
	for _, namespace := range namespaces {
		n.parts = append(n.parts, access.In(namespace, rule))
	}
}
