apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: workload-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: workload-operator
subjects:
  - kind: ServiceAccount
    name: workload-operator
    namespace: workload-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: workload-operator
  namespace: workload-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: workload-operator
subjects:
  - kind: ServiceAccount
    name: workload-operator
    namespace: workload-system
