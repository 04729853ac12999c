package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
	"github.com/rbackit/rbackit/internal/testing/kubelet"
)

func rolloutChapter() chapter {
	return chapter{
		title:      "A rollout becomes ready",
		namespaces: []string{homeNamespace},
		play: func(ctx context.Context, s *stage) error {
			if s.cluster.own == nil {
				s.say("\nSkipped on your cluster: it makes pods, and reports them as running in the kubelet's place." +
					"\nRun the demo without --kubeconfig to see it.")
				return nil
			}
			r, err := newRollout(ctx, s)
			if err != nil {
				return err
			}
			create := scene{"An owner wants a ConfigMap, and a Deployment that reads it, with RestartOnChange.", r.greet("hello")}
			if !s.cluster.own.HasControllers() {
				err := s.play(ctx, create)
				s.say("\nThe rest is skipped: without kube-controller-manager, nothing makes the Deployment's pods.")
				return err
			}
			return s.play(ctx, create,
				scene{"The real Deployment controller makes a pod. There is no node, so the demo stands in for the kubelet.", r.finish},
				scene{"The data changes, and so does the digest on the pod template.", r.greet("good morning")},
				scene{"The Deployment controller replaces the pod, and the demo stands in for the kubelet again.", r.finish},
			)
		},
	}
}

type rollout struct {
	*stage
	owner    *corev1.ConfigMap
	greeting string
}

func newRollout(ctx context.Context, s *stage) (*rollout, error) {
	for _, name := range []string{"ConfigMap", "Deployment"} {
		if err := s.watch(ctx, storyKind(name)); err != nil {
			return nil, err
		}
	}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: homeNamespace, Name: "site"}}
	return &rollout{stage: s, owner: owner}, s.admin.Create(ctx, owner)
}

// reconcile prints the condition that an operator would give to status.Patch: this owner has no status.
func (r *rollout) reconcile(ctx context.Context) error {
	rbac := r.rbac.With(ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{}))
	results, err := rbac.For(r.owner).Add(webSettings(r.greeting)).Add(webDeployment(), ensure.RestartOnChange()).Sync(ctx)
	r.report(results...)
	ready := status.Ready(results, err)
	r.say("  Ready is %s (%s): %s.", ready.Status, ready.Reason, ready.Message)
	return err
}

func (r *rollout) greet(greeting string) func(context.Context) error {
	return func(ctx context.Context) error {
		r.greeting = greeting
		return r.reconcile(ctx)
	}
}

// finish starts pods until the rollout has ended, and then reconciles, as the watch of Deployments would have an operator do.
func (r *rollout) finish(ctx context.Context) error {
	pods, deployment := 0, webDeployment()
	err := eventually(ctx, func(ctx context.Context) (bool, error) {
		started, err := kubelet.StartPods(ctx, r.admin, client.InNamespace(homeNamespace))
		if err != nil {
			return false, err
		}
		pods += started
		err = r.admin.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)
		state, _ := status.Of(deployment)
		return state == status.Current, err
	})
	if err != nil {
		return fmt.Errorf("wait for the rollout of %s: %w", deployment.Name, err)
	}
	r.say("  The demo reports %s as ready. No container runs.", count(pods, "new pod"))
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	return r.reconcile(ctx)
}
