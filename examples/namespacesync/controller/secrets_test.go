package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

func bindingSecrets() v1alpha1.Spec {
	return v1alpha1.Spec{SecretBindings: []v1alpha1.SecretBinding{
		{SecretName: "registry"},
		{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pull": "yes"}}},
	}}
}

func secret(ns, name, pull string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: map[string]string{"pull": pull}}}
}

func accountWith(ns, secret string) *corev1.ServiceAccount {
	a := account(ns)
	a.Secrets, a.ImagePullSecrets = []corev1.ObjectReference{{Name: secret}}, []corev1.LocalObjectReference{{Name: secret}}
	return a
}

func (f *fixture) awaitBound(ns string, names ...string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var secrets, pullSecrets []string
		stored := get(c, f, account(ns))
		for _, ref := range stored.Secrets {
			secrets = append(secrets, ref.Name)
		}
		for _, ref := range stored.ImagePullSecrets {
			pullSecrets = append(pullSecrets, ref.Name)
		}
		assert.ElementsMatch(c, names, secrets)
		assert.ElementsMatch(c, names, pullSecrets)
	})
}

func TestASecretIsBoundForAsLongAsItMatches(t *testing.T) {
	f, ns := running(t, bindingSecrets())
	f.patch(account(ns), `{"secrets": [{"name": "theirs"}], "imagePullSecrets": [{"name": "theirs"}]}`)

	f.create(secret(f.namespace("b"), "elsewhere", "yes"), secret(ns, "theirs", "no"), secret(ns, "later", "no"),
		secret(ns, "registry", "no"), secret(ns, "mirror", "yes"))
	f.awaitBound(ns, "theirs", "registry", "mirror")

	f.patch(secret(ns, "later", ""), `{"metadata": {"labels": {"pull": "yes"}}}`)
	f.awaitBound(ns, "theirs", "registry", "mirror", "later")

	f.patch(secret(ns, "mirror", ""), `{"metadata": {"labels": null}}`)
	f.awaitBound(ns, "theirs", "registry", "later")

	f.delete(secret(ns, "registry", ""))
	f.awaitBound(ns, "theirs", "later")

	f.patch(config(), `{"spec": {"secretBindings": null}}`)
	f.awaitBound(ns, "theirs")
}

func TestAUsersOwnServiceAccountGetsSecretsAndIsHandedBackAsItWas(t *testing.T) {
	for name, create := range map[string]bool{"createPipelineSA on": true, "createPipelineSA off": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			ns := f.namespace("a")
			own := accountWith(ns, "theirs")
			f.create(own, secret(ns, "registry", "no"), secret(ns, "theirs", "yes"))
			spec := bindingSecrets()
			spec.CreatePipelineSA = ptr.To(create)
			f.configure(spec)
			f.start()
			f.awaitBound(ns, "theirs", "registry")
			f.awaitSynced(1)

			f.patch(namespaceNamed(ns), deselect)

			f.awaitBound(ns, "theirs")
			stored := get(t, f, account(ns))
			assert.Equal(t, own.UID, stored.UID)
			assert.Empty(t, stored.Labels)
			assert.Empty(t, stored.Annotations)
			assert.Empty(t, stored.OwnerReferences)
		})
	}
}

func TestBoundSecretsDoNotKeepTheControllersServiceAccountAlive(t *testing.T) {
	f, ns := running(t, bindingSecrets())
	f.create(secret(ns, "registry", "no"))
	f.awaitBound(ns, "registry")

	f.patch(config(), `{"spec": {"createPipelineSA": false}}`)

	f.awaitGone(account(ns))
}
