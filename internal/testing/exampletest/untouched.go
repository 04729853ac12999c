package exampletest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// AssertUntouched checks that the objects exist, and that no request in sent tried to change or delete one. A create
// does not count, since it leaves an existing object alone.
func AssertUntouched(t *testing.T, admin client.Client, sent requestlog.Requests, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		key := client.ObjectKeyFromObject(obj)
		assert.NoError(t, admin.Get(t.Context(), key, object.Copy(obj)))
		kind, err := admin.GroupVersionKindFor(obj)
		require.NoError(t, err)
		mapping, err := admin.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		require.NoError(t, err)
		for _, r := range sent.Writes() {
			creates := r.Verb == "create" || r.Status == http.StatusCreated // as an apply may
			if !creates && r.Resource == mapping.Resource.Resource && r.Namespace == key.Namespace && r.Name == key.Name {
				assert.Fail(t, "an object that should be left alone was written to", r.String())
			}
		}
	}
}
