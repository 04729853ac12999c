package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
)

const consentLabel = "example.com/access-from"

func policyChapter() chapter {
	teams := []string{"demo-a", "demo-b"}
	return chapter{
		title:      "A policy bounds the grants, and an admin can see them",
		namespaces: append([]string{homeNamespace}, teams...),
		kinds:      []string{"ConfigMap", "ServiceAccount", "Role", "RoleBinding"},
		play: func(ctx context.Context, s *stage) error {
			if s.cluster.own == nil {
				s.say("\nSkipped on your cluster: it labels a namespace, and lists every kind across the cluster." +
					"\nRun the demo without --kubeconfig to see it.")
				return nil
			}
			if err := s.watch(ctx, storyKind("Namespace")); err != nil {
				return err
			}
			g := newGrants(s, "auditor", teams, access.Namespaces(s.operator, consents))
			return s.play(ctx,
				scene{"With access.Namespaces, the operator grants only where a label consents. An admin labels demo-a.", g.labelFirstTeam},
				scene{"A new owner asks for access to demo-a and demo-b.", g.askForTooMuch},
				scene{"An admin asks the kubectl plugin what that owner holds.", g.showTree},
				scene{"The owner is deleted.", g.deleteOwner},
			)
		},
	}
}

func consents(owner client.Object, ns *corev1.Namespace) bool {
	return ns.Name == owner.GetNamespace() || ns.Labels[consentLabel] == owner.GetNamespace()
}

func (g grants) labelFirstTeam(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.teams[0]}}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, consentLabel, g.owner.Namespace)
	if err := g.admin.Patch(ctx, namespace, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	g.touched[objectID{storyKind("Namespace"), client.ObjectKeyFromObject(namespace)}] = true
	g.say("  Namespace %s has the label %s=%s.", namespace.Name, consentLabel, namespace.Labels[consentLabel])
	return nil
}

func (g grants) askForTooMuch(ctx context.Context) error {
	if err := g.writeOwner(ctx, g.teams); err != nil {
		return err
	}
	if err := g.react(ctx); !errors.Is(err, access.ErrDenied) {
		return errors.Join(errors.New("the policy denied nothing"), err)
	}
	return g.showAccessTo(ctx, g.teams[:1])
}

func (g grants) showTree(ctx context.Context) error {
	return g.runPlugin(ctx, "tree", "configmap/"+g.owner.Name, "-n", g.owner.Namespace)
}
