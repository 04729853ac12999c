package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/auth/rbac/validation"
)

func awaitAPIServer(ctx context.Context, config *rest.Config) error {
	c, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return await(ctx, "the API server", func(ctx context.Context) error {
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// awaitControllers waits to see the controllers' work: the manager has no port to ask.
func awaitControllers(ctx context.Context, config *rest.Config, defaultAccounts bool) error {
	c, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	configMaps := c.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	garbage, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:            "garbage",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return await(ctx, "the controllers", func(ctx context.Context) error {
		if _, err := configMaps.Get(ctx, garbage.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("garbage is not collected"), err)
		}
		if defaultAccounts {
			if _, err := c.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
				return err
			}
		}
		roles, err := c.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return checkAggregated(roles.Items)
	})
}

// checkAggregated compares rules with their sources. Having some is not enough:
// admin is filled from edit, and edit from view, in separate rounds.
func checkAggregated(roles []rbacv1.ClusterRole) error {
	for _, role := range roles {
		if role.AggregationRule == nil {
			continue
		}
		for _, term := range role.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&term)
			if err != nil {
				return err
			}
			for _, source := range roles {
				if !selector.Matches(labels.Set(source.Labels)) {
					continue
				}
				if covered, _ := validation.Covers(role.Rules, source.Rules); !covered {
					return fmt.Errorf("ClusterRole %s lacks the rules of %s", role.Name, source.Name)
				}
			}
		}
	}
	return nil
}

// await polls until check passes. Its error includes the last failure.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last seen: %w)", what, context.Cause(ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
