apiVersion: v1
kind: Namespace
metadata:
  name: workload-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
