package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload runs components under one account, and delivers their credentials to other namespaces.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Synced,type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].status`
// +kubebuilder:printcolumn:name=Accounts,type=string,JSONPath=`.status.conditions[?(@.type=="ServiceAccountsFound")].status`
// +kubebuilder:printcolumn:name=Delivered,type=string,JSONPath=`.status.conditions[?(@.type=="CredentialsDelivered")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",message="the name must have at most 63 characters and no dot, since it labels and names pods"
// +kubebuilder:validation:XValidation:rule="self.spec.components.all(c, !has(c.serviceAccountName) || c.serviceAccountName != self.metadata.name + '-workload')",message="serviceAccountName must not name the managed account, NAME-workload: leave it unset to use that one"
// +kubebuilder:validation:XValidation:rule="has(self.spec.credentials) || self.spec.components.all(c, !has(c.credentialsPath))",message="credentialsPath needs spec.credentials"
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WorkloadSpec   `json:"spec"`
	Status WorkloadStatus `json:"status,omitempty"`
}

// WorkloadSpec is what a Workload's author wants.
type WorkloadSpec struct {
	// Components each become a Deployment, named WORKLOAD-COMPONENT.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Components []Component `json:"components"`

	// ImagePullSecrets reach the pods of every component, whichever account they run as.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XValidation:rule="has(self.name) && self.name != ''",message="a pull secret needs a name"
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// ServiceAccountAnnotations go on the managed account, never on a supplied one.
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="keys must be annotation keys, such as example.com/role"
	ServiceAccountAnnotations map[string]string `json:"serviceAccountAnnotations,omitempty"`

	// Credentials names a Secret that the managed account may read, and the namespaces that get a copy.
	Credentials *Credentials `json:"credentials,omitempty"`
}

// The rule below compares with "in": these names have no length limit, so "==" would exceed the server's cost budget.

// Component is one Deployment.
//
// +kubebuilder:validation:XValidation:rule="!has(self.extraVolumeMounts) || has(self.extraVolumes) && self.extraVolumeMounts.all(m, self.extraVolumes.exists(v, m.name in [v.name]))",message="each of extraVolumeMounts must name one of extraVolumes"
type Component struct {
	// Name tells the component from the Workload's others.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Image must run as a user other than root, and may write to /tmp and its volumes only.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^\S+$`
	Image string `json:"image"`

	// Command replaces the image's entry point.
	// +listType=atomic
	Command []string `json:"command,omitempty"`

	// InitCommand runs first, in an init container of the same image. It shares /tmp, and gets no extra mounts.
	// +listType=atomic
	InitCommand []string `json:"initCommand,omitempty"`

	// Replicas is the number of pods. Unset, it starts at one and is left to others, such as an autoscaler.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// ServiceAccountName supplies an account in place of the managed one. It is never created, changed or bound.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// CredentialsPath is where the main container finds the Workload's credentials. The pods restart when those change.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^:]*$`
	CredentialsPath string `json:"credentialsPath,omitempty"`

	// ExtraVolumes are added to the pods. Kinds that reach the node, such as hostPath, are refused.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XValidation:rule="[has(self.configMap), has(self.secret), has(self.projected), has(self.downwardAPI), has(self.emptyDir), has(self.persistentVolumeClaim), has(self.csi)].exists_one(given, given)",message="a volume must be one of configMap, secret, projected, downwardAPI, emptyDir, persistentVolumeClaim and csi"
	ExtraVolumes []corev1.Volume `json:"extraVolumes,omitempty"`

	// ExtraVolumeMounts go to the component's main container only.
	// +listType=map
	// +listMapKey=mountPath
	// +kubebuilder:validation:MaxItems=16
	ExtraVolumeMounts []corev1.VolumeMount `json:"extraVolumeMounts,omitempty"`
}

// Credentials is a Secret, and where it goes.
type Credentials struct {
	// SecretName names a Secret in the Workload's namespace that has the label workload.rbackit.example/credentials=source.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	SecretName string `json:"secretName"`

	// Namespaces each get a copy named NAMESPACE.WORKLOAD, if they have the label
	// accept-from.workload.rbackit.example/NAMESPACE=true, where NAMESPACE is the Workload's.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
}

// WorkloadStatus is what the operator last saw.
type WorkloadStatus struct {
	// Conditions are Ready, Synced, ServiceAccountsFound and CredentialsDelivered.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// WorkloadList is a list of Workloads.
//
// +kubebuilder:object:root=true
type WorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Workload `json:"items"`
}
