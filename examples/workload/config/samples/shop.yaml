apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels:
    accept-from.workload.rbackit.example/shop: "true"
---
apiVersion: v1
kind: Secret
metadata:
  name: api-key
  namespace: shop
  labels:
    workload.rbackit.example/credentials: source
stringData:
  key: not-a-real-key
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reports
  namespace: shop
---
apiVersion: workload.rbackit.example/v1alpha1
kind: Workload
metadata:
  name: store
  namespace: shop
spec:
  serviceAccountAnnotations:
    example.com/role: store
  credentials:
    secretName: api-key
    namespaces: [billing]
  components:
    - name: web
      image: nginxinc/nginx-unprivileged:1.27
      replicas: 2
    - name: reports
      image: nginxinc/nginx-unprivileged:1.27
      serviceAccountName: reports
      credentialsPath: /etc/api-key
      extraVolumes:
        - name: scratch
          emptyDir: {}
      extraVolumeMounts:
        - name: scratch
          mountPath: /var/scratch
