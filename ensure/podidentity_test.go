package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/merge"
)

func TestPodIdentityNamesTheServiceAccountAndTheSecretsThatAPodMustList(t *testing.T) {
	w := newWorld(t)
	create(w, account(w.ns, "own", "theirs", "registry"))
	w.settle()
	identity := func(name string, secrets ...string) merge.Identity {
		return merge.Identity{ServiceAccountName: name, ImagePullSecrets: account("", "", secrets...).ImagePullSecrets}
	}
	inheriting := func(name string, secrets ...string) merge.Identity {
		return merge.Identity{ServiceAccountName: name, InheritedPullSecrets: account("", "", secrets...).ImagePullSecrets}
	}
	for _, test := range []struct {
		secrets  []string
		supplied string
		want     merge.Identity
		err      error
	}{
		{[]string{"registry"}, "", inheriting("managed", "registry"), nil},
		{[]string{"registry"}, "own", identity("own", "registry", "theirs"), nil},
		{nil, "own", inheriting("own", "theirs", "registry"), nil},
		{[]string{"registry"}, "missing", identity("missing", "registry"), ensure.ErrMissing},
		{nil, "Not/Valid", merge.Identity{}, ensure.ErrInvalid},
	} {
		got, err := w.rbac.PodIdentity(w.ctx, account(w.ns, "managed", test.secrets...), test.supplied)
		assert.ErrorIs(t, err, test.err)
		assert.Equal(t, test.want, got)
	}
	assert.ErrorIs(t, errorOf(w.rbac.PodIdentity(w.ctx, nil, "own")), ensure.ErrInvalid)
	assert.Equal(t, []string{"get"}, w.verbs(), "only the missing account is looked up")
}
