# The kinds that the seeded tests of apply generate. Each is built from the groups that the other files here define, merged in
# at the given paths.
#
# A group has a base, and slots. One alternative of each slot is merged into the base, or none, which is called "unset".
# Merging appends to a list. "never" lists the combinations that the server would refuse.
- {apiVersion: apps/v1, kind: Deployment, groups: {metadata: metadata, spec: deployment, spec.template: template, spec.template.spec: pod, spec.template.spec.containers.0: container}}
- {apiVersion: apps/v1, kind: StatefulSet, groups: {metadata: metadata, spec: statefulSet, spec.template: template, spec.template.spec: pod, spec.template.spec.containers.0: container}}
- {apiVersion: apps/v1, kind: DaemonSet, groups: {metadata: metadata, spec: daemonSet, spec.template: template, spec.template.spec: pod, spec.template.spec.containers.0: container}}
- {apiVersion: batch/v1, kind: Job, groups: {metadata: metadata, spec: job, spec.template: template, spec.template.spec: pod, spec.template.spec.containers.0: container}}
- apiVersion: batch/v1
  kind: CronJob
  groups:
    metadata: metadata
    spec: cronJob
    spec.jobTemplate.spec: job
    spec.jobTemplate.spec.template: template
    spec.jobTemplate.spec.template.spec: pod
    spec.jobTemplate.spec.template.spec.containers.0: container
- {apiVersion: v1, kind: Service, groups: {metadata: metadata, spec: service}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, groups: {metadata: metadata, spec: networkPolicy}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, groups: {metadata: metadata, spec: ingress}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, groups: {metadata: metadata, spec: disruptionBudget}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, groups: {metadata: metadata, spec: autoscaler}}
- {apiVersion: v1, kind: PersistentVolumeClaim, groups: {metadata: metadata, spec: volumeClaim}}
- {apiVersion: v1, kind: ResourceQuota, groups: {metadata: metadata, spec: quota}}
- {apiVersion: v1, kind: LimitRange, groups: {metadata: metadata, spec: limitRange}}
- {apiVersion: v1, kind: Namespace, groups: {metadata: metadata}}
- {apiVersion: applied.example.com/v1, kind: Gadget, groups: {metadata: metadata, spec: gadget}}
