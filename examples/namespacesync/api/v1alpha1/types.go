package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Name is the name of a cluster's one NamespaceSync.
const Name = "config"

// NamespaceSync says which namespaces are made ready to run pipelines, and with what.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'config'",message="a cluster has one NamespaceSync, and its name must be config"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Synced",type=integer,JSONPath=`.status.syncedNamespaces`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.failedNamespaces`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NamespaceSync struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec Spec `json:"spec,omitzero"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// NamespaceSyncList is a list of NamespaceSync.
//
// +kubebuilder:object:root=true
type NamespaceSyncList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NamespaceSync `json:"items"`
}

// Spec is what namespaces should get. The four create fields have no default in the schema, so that params can stand in
// for one that is unset. With neither, each is true.
type Spec struct {
	// CreatePipelineSA creates the ServiceAccount pipeline, and lets it read ClusterInterceptors.
	CreatePipelineSA *bool `json:"createPipelineSA,omitempty"`

	// CreateSCCRoleBinding creates the RoleBinding pipelines-scc-rolebinding, which lets the account use an SCC.
	CreateSCCRoleBinding *bool `json:"createSCCRoleBinding,omitempty"`

	// CreateEditRoleBinding creates the RoleBinding openshift-pipelines-edit, which gives the account the ClusterRole edit.
	CreateEditRoleBinding *bool `json:"createEditRoleBinding,omitempty"`

	// CreateCABundles creates the ConfigMaps config-trusted-cabundle and config-service-cabundle, for OpenShift to fill.
	CreateCABundles *bool `json:"createCABundles,omitempty"`

	// SecretBindings picks the Secrets of each namespace that go into its account's secrets and imagePullSecrets.
	//
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	SecretBindings []SecretBinding `json:"secretBindings,omitempty"`

	// NamespaceSelector picks the namespaces to sync. Unset or empty, it picks all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// IgnoreNamespaces is a regular expression (RE2). A namespace is not synced if any part of its name matches. The
	// empty string ignores none.
	//
	// +kubebuilder:default=`^(openshift|kube)-|^open-cluster-management-agent(-addon)?$|^dedicated-admin$`
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="''.matches(self) in [true, false]",message="must be a regular expression"
	IgnoreNamespaces *string `json:"ignoreNamespaces,omitempty"`

	// SCC says which SecurityContextConstraints the accounts may use.
	//
	// +kubebuilder:default={}
	// +optional
	SCC SCC `json:"scc,omitzero"`

	// Params is the legacy form of the create fields. The controller moves each into the fields that it stands for,
	// where those are unset, and empties the list.
	//
	// +listType=map
	// +listMapKey=name
	Params []Param `json:"params,omitempty"`
}

// SecretBinding picks Secrets by name or by label.
//
// +kubebuilder:validation:XValidation:rule="has(self.secretName) != has(self.labelSelector)",message="set exactly one of secretName and labelSelector"
type SecretBinding struct {
	// SecretName picks the Secret of this name, in the namespaces that have one.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`

	// LabelSelector picks the Secrets that match. It must not be empty.
	//
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="an empty selector would bind every Secret"
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
}

// SCC names SecurityContextConstraints. They need not exist.
type SCC struct {
	// Default is for namespaces that ask for none.
	//
	// +kubebuilder:default=pipelines-scc
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Default string `json:"default,omitempty"`

	// Allowed lists what a namespace may ask for besides the default, with the annotation operator.tekton.dev/scc.
	//
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	Allowed []string `json:"allowed,omitempty"`
}

// Param is a legacy setting.
type Param struct {
	// Name is createRbacResource (the account and both bindings), legacyPipelineRbac (the edit binding) or
	// createCABundleConfigMaps.
	//
	// +kubebuilder:validation:Enum=createRbacResource;legacyPipelineRbac;createCABundleConfigMaps
	Name string `json:"name"`

	// Value is the string "true" or "false".
	//
	// +kubebuilder:validation:Enum="true";"false"
	Value string `json:"value"`
}

// The condition in a Status, and its reasons.
const (
	// ConditionReady is true when everything is as the spec says.
	ConditionReady = "Ready"
	// ReasonSynced says that nothing failed.
	ReasonSynced = "Synced"
	// ReasonSyncFailed says that something did: see Status.Failures.
	ReasonSyncFailed = "SyncFailed"
	// ReasonInvalidSpec says that the spec cannot be understood, so that namespaces are left as they are.
	ReasonInvalidSpec = "InvalidSpec"
)

// Status is how the sync went. It is written once every namespace has been tried with the current spec.
type Status struct {
	// ObservedGeneration is the generation that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// SyncedNamespaces counts the selected namespaces that have all that they should.
	//
	// +optional
	SyncedNamespaces int32 `json:"syncedNamespaces"`

	// FailedNamespaces counts the namespaces that could not be synced, or cleaned up.
	//
	// +optional
	FailedNamespaces int32 `json:"failedNamespaces"`

	// Failures holds the first ten failures, in order of namespace.
	//
	// +listType=atomic
	Failures []Failure `json:"failures,omitempty"`
}

// Failure says what is wrong in one namespace.
type Failure struct {
	// Namespace is unset for the cluster-scoped objects.
	Namespace string `json:"namespace,omitempty"`

	// Message gives the causes.
	Message string `json:"message"`
}
