apiVersion: v1
kind: ServiceAccount
metadata:
  name: namespacesync
  namespace: namespacesync-system
