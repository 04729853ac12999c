# A small manifest to try: go run ./examples/demo -f examples/demo/testdata/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reporter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: reporter
subjects:
  - kind: ServiceAccount
    name: reporter
  - kind: Group
    name: analysts
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reporter
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reporter
  labels:
    app: reporter
---
apiVersion: v1
kind: Service
metadata:
  name: reporter
spec:
  ports:
    - port: 80
