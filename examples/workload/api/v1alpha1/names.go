package v1alpha1

// Labels that people set, and that the operator sets.
const (
	// CredentialsLabel is on every Secret that the operator works with. A Secret's keeper sets it to
	// [CredentialsSource] to offer it to the Workloads of its namespace. The operator sets [CredentialsCopy].
	CredentialsLabel  = Group + "/credentials"
	CredentialsSource = "source"
	CredentialsCopy   = "copy"

	// AcceptLabelPrefix, followed by a namespace's name, is the label that another namespace sets to "true" to accept
	// credentials from the Workloads there.
	AcceptLabelPrefix = "accept-from." + Group + "/"

	// NameLabel and ComponentLabel select the pods of a Workload and of one of its components.
	NameLabel      = Group + "/name"
	ComponentLabel = Group + "/component"
)

// The types of a Workload's conditions.
const (
	// Ready says that the Workload is Synced, and that the pods of every component are up to date and available.
	Ready = "Ready"
	// Synced says that every object is as the spec asks. It says nothing about pods.
	Synced = "Synced"
	// ServiceAccountsFound says that every supplied account exists.
	ServiceAccountsFound = "ServiceAccountsFound"
	// CredentialsDelivered says that every listed namespace has its copy.
	CredentialsDelivered = "CredentialsDelivered"
)

// AccountName names the managed account of a Workload, and its Role and RoleBinding.
func AccountName(workload string) string { return workload + "-workload" }

// CopyName names the copies of a Workload's credentials. A namespace's name has no dot, so no two Workloads want the
// same name, and none can choose to take the name of another Secret.
func CopyName(namespace, workload string) string { return namespace + "." + workload }
