apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: namespacesync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: namespacesync
subjects:
  - kind: ServiceAccount
    name: namespacesync
    namespace: namespacesync-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: namespacesync
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: namespacesync
subjects:
  - kind: ServiceAccount
    name: namespacesync
    namespace: namespacesync-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: namespacesync
  namespace: namespacesync-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: namespacesync
subjects:
  - kind: ServiceAccount
    name: namespacesync
    namespace: namespacesync-system
