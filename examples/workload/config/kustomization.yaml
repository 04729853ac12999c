apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd/workload.rbackit.example_workloads.yaml
  - manager/namespace.yaml
  - rbac/account.yaml
  - rbac/role.yaml
  - rbac/bindings.yaml
  - manager/deployment.yaml
