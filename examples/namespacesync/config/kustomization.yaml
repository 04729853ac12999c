apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# There is no namespace field: it would also move the Role for events out of the namespace default.
resources:
  - crd/namespacesync.rbackit.example_namespacesyncs.yaml
  - namespace.yaml
  - rbac/service_account.yaml
  - rbac/role.yaml
  - rbac/role_binding.yaml
  - deployment.yaml
