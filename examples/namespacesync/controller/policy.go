package controller

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// policy is the configuration, ready to be asked. If there is none, or it is being deleted, the policy wants nothing.
type policy struct {
	// config owns all that is made. Unless the policy is active it has only a name, which is enough to release by.
	config *v1alpha1.NamespaceSync
	active bool
	// deleting is the configuration, while it is being deleted.
	deleting *v1alpha1.NamespaceSync
	// invalid says why the spec cannot be understood. Nothing may then be concluded from the fields below.
	invalid error

	account, sccBinding, editBinding, caBundles bool

	ownNamespace    string
	namespaces      labels.Selector
	ignored         *regexp.Regexp // nil ignores none
	secretNames     []string
	secretSelectors []labels.Selector
}

func (s *syncer) loadPolicy(ctx context.Context) (*policy, error) {
	p := &policy{config: &v1alpha1.NamespaceSync{ObjectMeta: named("", v1alpha1.Name)}, ownNamespace: s.OwnNamespace}
	config := &v1alpha1.NamespaceSync{}
	switch err := s.client.Get(ctx, client.ObjectKey{Name: v1alpha1.Name}, config); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, err
	case config.DeletionTimestamp != nil:
		p.deleting = config
	default:
		p.config, p.active = config, true
		p.invalid = p.read(withoutParams(config.Spec))
	}
	return p, nil
}

func (p *policy) read(spec v1alpha1.Spec) (err error) {
	p.account, p.caBundles = ptr.Deref(spec.CreatePipelineSA, true), ptr.Deref(spec.CreateCABundles, true)
	p.sccBinding, p.editBinding = ptr.Deref(spec.CreateSCCRoleBinding, true), ptr.Deref(spec.CreateEditRoleBinding, true)

	p.namespaces = labels.Everything()
	if spec.NamespaceSelector != nil {
		if p.namespaces, err = metav1.LabelSelectorAsSelector(spec.NamespaceSelector); err != nil {
			return fmt.Errorf("spec.namespaceSelector: %w", err)
		}
	}
	// As a regular expression, the empty string would match every name.
	if pattern := ptr.Deref(spec.IgnoreNamespaces, ""); pattern != "" {
		if p.ignored, err = regexp.Compile(pattern); err != nil {
			return fmt.Errorf("spec.ignoreNamespaces: %w", err)
		}
	}
	for i, binding := range spec.SecretBindings {
		if binding.LabelSelector == nil {
			p.secretNames = append(p.secretNames, binding.SecretName)
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(binding.LabelSelector)
		if err != nil {
			return fmt.Errorf("spec.secretBindings[%d].labelSelector: %w", i, err)
		}
		p.secretSelectors = append(p.secretSelectors, selector)
	}
	return nil
}

// selects reports whether ns, which is nil if it is gone, is to be synced.
func (p *policy) selects(ns *corev1.Namespace) bool {
	return p.active && p.invalid == nil && isLive(ns) && ns.Name != p.ownNamespace &&
		p.namespaces.Matches(labels.Set(ns.Labels)) && (p.ignored == nil || !p.ignored.MatchString(ns.Name))
}

// shares reports whether the account of ns may be in the shared binding. An invalid spec revokes nothing, but a deletion
// always does: the subject would apply to whoever next made a namespace of that name.
func (p *policy) shares(ns *corev1.Namespace) bool {
	if p.invalid != nil {
		return isLive(ns)
	}
	return p.account && p.selects(ns)
}

func (p *policy) bindsSecret(secret *metav1.PartialObjectMetadata) bool {
	return slices.Contains(p.secretNames, secret.Name) ||
		slices.ContainsFunc(p.secretSelectors, func(s labels.Selector) bool { return s.Matches(labels.Set(secret.Labels)) })
}

func (p *policy) allowsSCC(name string) bool {
	return name == p.config.Spec.SCC.Default || slices.Contains(p.config.Spec.SCC.Allowed, name)
}

func isLive(ns *corev1.Namespace) bool { return ns != nil && ns.DeletionTimestamp == nil }
