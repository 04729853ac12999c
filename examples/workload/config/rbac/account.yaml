apiVersion: v1
kind: ServiceAccount
metadata:
  name: workload-operator
  namespace: workload-system
