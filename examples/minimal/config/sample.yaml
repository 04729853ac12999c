apiVersion: minimal.rbackit.example/v1alpha1
kind: Backup
metadata:
  name: nightly
  namespace: default
spec:
  namespaces: [default, kube-public]
