package controller

//go:generate controller-gen rbac:roleName=namespacesync paths=. output:rbac:dir=../config/rbac

// The configuration. Patch is for its finalizer and for migrating params.
// +kubebuilder:rbac:groups=namespacesync.rbackit.example,resources=namespacesyncs,verbs=list;watch
// +kubebuilder:rbac:groups=namespacesync.rbackit.example,resources=namespacesyncs,resourceNames=config,verbs=get;patch
// +kubebuilder:rbac:groups=namespacesync.rbackit.example,resources=namespacesyncs/status,resourceNames=config,verbs=update

// Only the metadata of Secrets is read, but RBAC has no way to say so.
// +kubebuilder:rbac:groups="",resources=namespaces;secrets,verbs=list;watch

// The managed objects. The server cannot limit a create by name, nor the list by label that clean-up makes.
// +kubebuilder:rbac:groups="",resources=serviceaccounts;configmaps,verbs=list;watch;create
// +kubebuilder:rbac:groups="",resources=serviceaccounts,resourceNames=pipeline,verbs=get;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=config-trusted-cabundle;config-service-cabundle,verbs=get;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings;clusterroles;clusterrolebindings,verbs=list;watch;create
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles,resourceNames=pipelines-scc-role,verbs=get;patch;delete;bind
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,resourceNames=pipelines-scc-rolebinding;openshift-pipelines-edit,verbs=get;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=pipelines-scc-clusterrole;openshift-pipelines-clusterinterceptors,verbs=get;patch;delete;bind
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterrolebindings,resourceNames=openshift-pipelines-clusterinterceptors,verbs=get;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=edit,verbs=bind

// The rules of the roles that it writes. The alternative is escalate, which lets it write any rule at all.
// +kubebuilder:rbac:groups=security.openshift.io,resources=securitycontextconstraints,verbs=use
// +kubebuilder:rbac:groups=triggers.tekton.dev,resources=clusterinterceptors,verbs=get;list;watch

// Events about cluster-scoped objects are stored in the namespace default.
// +kubebuilder:rbac:namespace=default,groups=events.k8s.io,resources=events,verbs=create;patch

// Leader election.
// +kubebuilder:rbac:namespace=namespacesync-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=namespacesync-system,groups=coordination.k8s.io,resources=leases,resourceNames=namespacesync,verbs=get;update
// +kubebuilder:rbac:namespace=namespacesync-system,groups="",resources=events,verbs=create;patch
