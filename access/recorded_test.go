package access_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
)

func TestARequestOnOneNamespaceIsRecordedWhereTheServerAuthorizesIt(t *testing.T) {
	w := newWorld(t)
	held := access.In(w.ns, rule("get,patch,delete", "namespaces"), rule("update", "namespaces/status,namespaces/finalize"))
	config, recorder := accesstest.Record(server.ConfigAs(w.userWith(held).Username))
	c, ns := w.connect(config), &corev1.Namespace{}

	require.NoError(t, c.Get(w.ctx, client.ObjectKey{Name: w.ns}, ns))
	require.NoError(t, c.Patch(w.ctx, ns, client.RawPatch(types.MergePatchType, []byte("{}"))))
	require.NoError(t, c.Status().Update(w.ctx, ns))
	require.NoError(t, c.SubResource("finalize").Update(w.ctx, ns))
	require.NoError(t, c.Delete(w.ctx, ns, client.DryRunAll))
	assert.Equal(t, held.String(), recorder.Used(w.ns).String())

	// These have no namespace in their path, so a RoleBinding does not do.
	collection := rule("list,create", "namespaces")
	w.grant(rbacv1.Subject{Kind: "User", Name: config.Impersonate.UserName}, w.ns, collection)
	assert.True(t, apierrors.IsForbidden(c.List(w.ctx, &corev1.NamespaceList{})))
	assert.True(t, apierrors.IsForbidden(c.Create(w.ctx, &corev1.Namespace{ObjectMeta: named("", w.ns)})))
	assert.Equal(t, held.With(access.In("", collection)).String(), recorder.Used(w.ns).String())
}
