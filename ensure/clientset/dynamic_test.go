package clientset_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
)

func (w *world) backup() *Backup {
	owner := &Backup{ObjectMeta: named(w.ns, "nightly")}
	owner.UID = create(w, untyped("example.com/v1", "Backup", w.ns, owner.Name)).GetUID()
	return owner
}

func TestACustomResourceOwnsWithSchemeAndGetsItsFinalizerWithDynamic(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*world) client.Client{
		"real": func(w *world) client.Client {
			return clientset.Client(w.cs, clientset.Scheme(backupScheme()), w.withDynamic)
		},
		"fake": func(*world) client.Client {
			scheme := backupScheme()
			return clientset.Client(fake.NewClientset(), clientset.Scheme(scheme),
				clientset.Dynamic(dynamicfake.NewSimpleDynamicClient(scheme), testrestmapper.TestOnlyStaticRESTMapper(scheme)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c, far := connect(w), role(w.namespace(), "x")
			owner, rbac := &Backup{ObjectMeta: named(w.ns, "nightly"), Schedule: "@daily"}, newEnsurer(c)
			require.NoError(t, c.Create(w.ctx, owner))
			owner.Kind, owner.APIVersion = "", ""
			live := func() *Backup {
				live := &Backup{}
				require.NoError(t, c.Get(w.ctx, key(w.ns, "nightly"), live))
				return live
			}

			assert.Equal(t, ops{ensure.Created}, operations(t)(rbac.For(owner).Add(far).Sync(w.ctx)))
			assert.Equal(t, []string{rbac.FinalizerName()}, live().Finalizers)
			assert.Equal(t, "@daily", live().Schedule)
			owner.Schedule = "@hourly"
			require.NoError(t, c.Update(w.ctx, owner), "the caller's copy is still current")

			assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.Finalize(w.ctx, owner)))
			assert.Empty(t, live().Finalizers)
			assert.Equal(t, "@hourly", live().Schedule)
			require.NoError(t, c.Delete(w.ctx, owner))
		})
	}
}

func TestWithoutDynamicACustomResourceOwnsOnlyInItsNamespace(t *testing.T) {
	w := newWorld(t)
	owner, near, far := w.backup(), role(w.ns, "x"), role(w.namespace(), "x")
	rbac := newEnsurer(clientset.Client(w.cs, clientset.Scheme(backupScheme())))

	_, err := rbac.For(owner).Add(near).Add(far).Sync(w.ctx)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "Backup "+w.ns+"/nightly")
	assert.ErrorContains(t, err, "give it clientset.Dynamic")
	assert.False(t, w.exists(far))
	require.True(t, w.exists(near))
	assert.Equal(t, owner.UID, near.OwnerReferences[0].UID)

	// The owner may have a finalizer, and the adapter's error must not pass for "its kind is gone".
	assert.ErrorIs(t, errorOf(rbac.Finalize(w.ctx, owner)), errors.ErrUnsupported)
	assert.NoError(t, errorOf(rbac.With(ensure.WithoutFinalizer()).Finalize(w.ctx, owner)))
}

func TestSchemeChangesNeitherScheme(t *testing.T) {
	t.Parallel()
	own := backupScheme()
	c := clientset.Client(fake.NewClientset(), clientset.Scheme(own))
	backup, err := c.GroupVersionKindFor(&Backup{})
	require.NoError(t, err)
	builtIn, err := c.GroupVersionKindFor(&rbacv1.Role{})
	require.NoError(t, err)
	assert.False(t, own.Recognizes(builtIn))
	assert.False(t, clientgoscheme.Scheme.Recognizes(backup))
}

func TestDynamicFindsAKindThatIsInstalledLater(t *testing.T) {
	w := newWorld(t)
	c, group := clientset.Client(w.cs, w.withDynamic), w.ns+".example.com"
	// The kind is cluster-scoped, so the namespace must be ignored.
	get := func() error { return c.Get(w.ctx, key(w.ns, "x"), untyped(group+"/v1", "Late", "", "")) }
	require.True(t, meta.IsNoMatchError(get()))

	crd := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: lates.`+group+`},
  spec: {group: `+group+`, scope: Cluster, names: {kind: Late, plural: lates},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`), crd))
	create(w, crd)
	eventually(t, "the kind is served", func() bool { return c.Create(w.ctx, untyped(group+"/v1", "Late", "", "x")) == nil })
	assert.NoError(t, get())
}
