// Package kubelet stands in for the kubelet, on a control plane that has no nodes. It runs nothing: it only reports pods as
// running and ready, so that the real controllers (see controlplane.Options.Workloads) can finish a rollout.
//
// A pod without a node is deleted at once, so nothing needs to confirm that it has stopped.
package kubelet

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StartPods reports the pending pods that opts select as running and ready, and returns how many it has started. A test calls it
// to decide when pods come up. One that changes or goes meanwhile is left for the next call.
func StartPods(ctx context.Context, c client.Client, opts ...client.ListOption) (started int, _ error) {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, opts...); err != nil {
		return 0, fmt.Errorf("list pods: %w", err)
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil {
			continue
		}
		now := metav1.Now()
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &now
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now}}
		switch err := c.Status().Update(ctx, pod); {
		case err == nil:
			started++
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			return started, fmt.Errorf("start pod %s: %w", client.ObjectKeyFromObject(pod), err)
		}
	}
	return started, nil
}

// Run starts the pods that opts select as they appear. It returns nil when ctx ends, or else the first error.
func Run(ctx context.Context, c client.Client, opts ...client.ListOption) error {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		if _, err := StartPods(ctx, c, opts...); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}
