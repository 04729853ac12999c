package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func TestTheWebhookLetsAnAuthorAskOnlyForWhatTheyHold(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	home, held, other := c.namespace(), c.namespace(), c.namespace()
	c.startWebhook(home, access.In("", exampletest.Rule("authorization.k8s.io", "subjectaccessreviews", "create")))
	writeBackups := access.In(home, exampletest.Rule("minimal.rbackit.example", "backups", "create", "patch", "delete"))
	author := c.clientOf(exampletest.UserWith(t, plane, writeBackups.With(access.In(held, readConfigMaps()))))
	colleague := c.clientOf(exampletest.UserWith(t, plane, writeBackups))
	assertRefused := func(t assert.TestingT, err error) {
		assert.True(t, apierrors.IsForbidden(err), "%v", err)
		assert.ErrorContains(t, err, "does not hold get,list on configmaps in namespace "+other)
	}

	t.Log("A Backup that asks for more is refused, once the server has begun to call the webhook.")
	exampletest.Eventually(t, func(c *assert.CollectT) {
		assertRefused(c, author.Create(t.Context(), backupOf(home, held, other), client.DryRunAll))
	})

	t.Log("One that asks for what its author holds is stored, and cannot be widened afterwards.")
	backup := backupOf(home, held)
	require.NoError(t, author.Create(t.Context(), backup))
	assertRefused(t, author.Patch(t.Context(), backup, namespacesPatch(held, other)))

	t.Log("Somebody who holds nothing may label it and delete it, and that costs no review.")
	c.sent.Take()
	assert.NoError(t, colleague.Patch(t.Context(), backup, mergePatch(`{"metadata": {"labels": {"team": "storage"}}}`)))
	assert.NoError(t, colleague.Delete(t.Context(), backup))
	assert.Empty(t, c.sent.Take())
}

func TestTheWebhookRefusesWhenItCannotTell(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	home := c.namespace()
	c.startWebhook(home, access.Permissions{})

	exampletest.Eventually(t, func(collect *assert.CollectT) {
		assert.ErrorContains(collect, c.admin.Create(t.Context(), backupOf(home, home), client.DryRunAll), "cannot tell whether")
	})
}

func backupOf(home string, namespaces ...string) *Backup {
	return &Backup{ObjectMeta: named(home, "nightly"), Spec: BackupSpec{Namespaces: namespaces}}
}

// startWebhook serves it on loopback with these permissions, and installs its shipped configuration for the Backups in home.
func (c *cluster) startWebhook(home string, permissions access.Permissions) {
	text, err := os.ReadFile("config/webhook/manifests.yaml")
	require.NoError(c.t, err)
	configuration := &registrationv1.ValidatingWebhookConfiguration{}
	require.NoError(c.t, yaml.UnmarshalStrict(text, configuration))
	configuration.Name = home
	configuration.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: home}}

	// This makes a certificate, and puts a URL in place of the Service.
	local := envtest.WebhookInstallOptions{LocalServingHost: "127.0.0.1", ValidatingWebhooks: []*registrationv1.ValidatingWebhookConfiguration{configuration}}
	c.t.Cleanup(func() { assert.NoError(c.t, local.Cleanup()) })
	require.NoError(c.t, local.Install(plane.Config()))

	options := exampletest.ManagerOptions()
	options.Scheme = c.admin.Scheme()
	options.WebhookServer = webhook.NewServer(webhook.Options{Host: local.LocalServingHost, Port: local.LocalServingPort, CertDir: local.LocalServingCertDir})
	mgr, err := ctrl.NewManager(c.sent.Wrap(plane.ConfigAs(exampletest.UserWith(c.t, plane, permissions))), options)
	require.NoError(c.t, err)
	require.NoError(c.t, addWebhook(mgr))
	exampletest.Run(c.t, mgr)
}
