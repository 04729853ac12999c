apiVersion: v1
kind: Namespace
metadata:
  name: namespacesync-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
