package controller

//go:generate controller-gen rbac:roleName=workload-operator paths=. output:rbac:dir=../config/rbac

// Patch is for the finalizer.
// +kubebuilder:rbac:groups=workload.rbackit.example,resources=workloads,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=workload.rbackit.example,resources=workloads/status,verbs=patch

// The dependents. No update, since rbackit only patches. No bind or escalate, since the operator holds all that it grants.
// +kubebuilder:rbac:groups="",resources=serviceaccounts;secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Leader election, in the operator's own namespace.
// +kubebuilder:rbac:namespace=workload-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=workload-system,groups=coordination.k8s.io,resources=leases,resourceNames=workload-operator,verbs=get;update
// +kubebuilder:rbac:namespace=workload-system,groups="",resources=events,verbs=create;patch
