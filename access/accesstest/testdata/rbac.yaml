apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator, labels: {part-of: operator}}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {part-of: operator}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: part, labels: {part-of: operator}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {kind: ClusterRole, name: operator}
subjects: [{kind: User, name: "system:serviceaccount:system:operator"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lock], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader}
roleRef: {kind: Role, name: leader}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: secrets, namespace: team-a}
roleRef: {kind: ClusterRole, name: secrets}
subjects: [{kind: Group, name: "system:serviceaccounts:system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unbound}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: namesake, namespace: team-b}
roleRef: {kind: ClusterRole, name: unbound}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
