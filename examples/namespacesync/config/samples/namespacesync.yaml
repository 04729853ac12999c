apiVersion: namespacesync.rbackit.example/v1alpha1
kind: NamespaceSync
metadata:
  name: config
spec:
  # Without a selector, every namespace that ignoreNamespaces does not match is synced.
  namespaceSelector:
    matchLabels:
      pipelines: enabled
  secretBindings:
    - secretName: registry-credentials
    - labelSelector:
        matchLabels:
          pipelines/pull-secret: "true"
  scc:
    allowed: [restricted-v2, nonroot-v2]
