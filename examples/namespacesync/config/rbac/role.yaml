---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: namespacesync
rules:
- apiGroups:
  - ""
  resourceNames:
  - config-service-cabundle
  - config-trusted-cabundle
  resources:
  - configmaps
  verbs:
  - delete
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - configmaps
  - serviceaccounts
  verbs:
  - create
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - pipeline
  resources:
  - serviceaccounts
  verbs:
  - delete
  - get
  - patch
- apiGroups:
  - namespacesync.rbackit.example
  resources:
  - namespacesyncs
  verbs:
  - list
  - watch
- apiGroups:
  - namespacesync.rbackit.example
  resourceNames:
  - config
  resources:
  - namespacesyncs
  verbs:
  - get
  - patch
- apiGroups:
  - namespacesync.rbackit.example
  resourceNames:
  - config
  resources:
  - namespacesyncs/status
  verbs:
  - update
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - openshift-pipelines-clusterinterceptors
  resources:
  - clusterrolebindings
  verbs:
  - delete
  - get
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  - clusterroles
  - rolebindings
  - roles
  verbs:
  - create
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - edit
  resources:
  - clusterroles
  verbs:
  - bind
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - openshift-pipelines-clusterinterceptors
  - pipelines-scc-clusterrole
  resources:
  - clusterroles
  verbs:
  - bind
  - delete
  - get
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - openshift-pipelines-edit
  - pipelines-scc-rolebinding
  resources:
  - rolebindings
  verbs:
  - delete
  - get
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - pipelines-scc-role
  resources:
  - roles
  verbs:
  - bind
  - delete
  - get
  - patch
- apiGroups:
  - security.openshift.io
  resources:
  - securitycontextconstraints
  verbs:
  - use
- apiGroups:
  - triggers.tekton.dev
  resources:
  - clusterinterceptors
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: namespacesync
  namespace: default
rules:
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: namespacesync
  namespace: namespacesync-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - namespacesync
  resources:
  - leases
  verbs:
  - get
  - update
