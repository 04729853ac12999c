---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-minimal-rbackit-example-v1alpha1-backup
  failurePolicy: Fail
  name: grants.minimal.rbackit.example
  rules:
  - apiGroups:
    - minimal.rbackit.example
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - backups
  sideEffects: None
