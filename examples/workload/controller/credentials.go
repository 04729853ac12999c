package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

// addCopies adds a copy of the credentials for each namespace that accepts one, and returns the source's name if it is
// offered. What it does not add, Sync takes away: so a copy goes as soon as either end withdraws.
func (r *Reconciler) addCopies(ctx context.Context, set *ensure.Set, workload *v1alpha1.Workload, found *findings) (offered []string, err error) {
	credentials := workload.Spec.Credentials
	if credentials == nil {
		return nil, nil
	}
	source := &corev1.Secret{}
	err = r.client.Get(ctx, client.ObjectKey{Namespace: workload.Namespace, Name: credentials.SecretName}, source)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	// Missing and withheld read the same, here and below, so that the status tells an author nothing of others' objects.
	if source.Labels[v1alpha1.CredentialsLabel] != v1alpha1.CredentialsSource {
		found.credentials.add("SourceNotOffered", "Secret "+credentials.SecretName+" is missing, or lacks the label "+
			v1alpha1.CredentialsLabel+"="+v1alpha1.CredentialsSource)
		addMounted(set, workload, nil) // emptied, since Sync prunes nothing that a Deployment uses
		return nil, nil
	}
	addMounted(set, workload, source.Data)

	// The policy would only refuse to write a copy: a denial deletes no data. Leaving the copy out takes it away.
	for _, name := range credentials.Namespaces {
		namespace := &corev1.Namespace{}
		if err := r.client.Get(ctx, client.ObjectKey{Name: name}, namespace); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if !accepts(workload, namespace) || namespace.DeletionTimestamp != nil {
			found.credentials.add("NotAccepted", "namespace "+name+" is missing, or lacks the label "+acceptLabel(workload)+"=true")
			continue
		}
		// A Secret's type cannot be changed, hence Recreate.
		set.Add(copyOf(source, workload, name), ensure.Exact(), ensure.Recreate())
	}
	return []string{source.Name}, nil
}

// addMounted adds the copy that credentialsPath mounts. The source would not do: it is a user's, and RestartOnChange goes by
// the Set's own Secrets.
func addMounted(set *ensure.Set, workload *v1alpha1.Workload, data map[string][]byte) {
	if slices.ContainsFunc(workload.Spec.Components, func(c v1alpha1.Component) bool { return c.CredentialsPath != "" }) {
		name := mountedName(workload.Namespace, workload.Name)
		set.Add(&corev1.Secret{ObjectMeta: copyMeta(workload.Namespace, name), Data: data}, ensure.Exact())
	}
}

func mountedName(namespace, workload string) string {
	return ownership.Name(&v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workload}}, "credentials")
}

// mayWriteIn bounds all of a Workload's objects, whatever its spec names.
func mayWriteIn(workload client.Object, namespace *corev1.Namespace) bool {
	return namespace.Name == workload.GetNamespace() || accepts(workload, namespace)
}

func accepts(workload client.Object, namespace *corev1.Namespace) bool {
	return namespace.Labels[acceptLabel(workload)] == "true"
}

func acceptLabel(workload client.Object) string {
	return v1alpha1.AcceptLabelPrefix + workload.GetNamespace()
}

// copyOf leaves the source's metadata behind: controllers in the other namespace might act on it.
func copyOf(source *corev1.Secret, workload *v1alpha1.Workload, namespace string) *corev1.Secret {
	name := v1alpha1.CopyName(workload.Namespace, workload.Name)
	return &corev1.Secret{ObjectMeta: copyMeta(namespace, name), Type: source.Type, Data: source.Data}
}

func copyMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.CredentialsLabel: v1alpha1.CredentialsCopy}}
}
