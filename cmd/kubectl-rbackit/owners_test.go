package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/claim"
)

func TestOwnersSaysWhoAddedEachSubject(t *testing.T) {
	w := newWorld(t)
	w.sync(operator(manager).For(w.backup("nightly")).Add(binding(w.far, "readers", "alice", "bob"), ensure.Shared()))
	weekly := w.backup("weekly")
	w.sync(operator(manager).For(weekly).Add(binding(w.far, "readers", "bob"), ensure.Shared()))
	w.delete(weekly)
	_, err := operator("sso").Ensure(w.ctx, binding(w.far, "readers", "system:serviceaccount:sso:proxy"), ensure.PruneStale())
	require.NoError(t, err)
	_, err = operator("by-hand").Ensure(w.ctx, binding(w.far, "readers", "mallory"))
	require.NoError(t, err)
	w.patch(binding(w.far, "readers"), `{"metadata": {"annotations": {"owner.rbackit/scribble": "{"}}}`)

	r := w.mustRun("owners", "rolebinding/readers", "-n", w.far)

	assert.Equal(t, `RoleBinding NS-far/readers

HOLDER | MANAGER | SCOPE | MODE | CLAIM | RECORD | OWNER STATE
id scribble | - | - | - | Damaged | - | -
Backup.example.com NS/nightly | backup-operator | (default) | Shared | Valid | Valid | Alive
Backup.example.com NS/weekly | backup-operator | (default) | Shared | Valid | Valid | Deleting
no owner | sso | - | - | - | Valid | -

SUBJECT | ADDED BY
ServiceAccount sso/proxy | no owner (sso)
User alice | Backup.example.com NS/nightly (backup-operator)
User bob | Backup.example.com NS/nightly (backup-operator), Backup.example.com NS/weekly (backup-operator)
User mallory | not recorded
`, w.plain(r.stdout))
	assert.Equal(t, []string{"get", "get", "get"}, r.requests.Verbs())
}

func TestOwnersAsJSON(t *testing.T) {
	w := newWorld(t)
	w.sync(operator(manager).For(w.backup("nightly")).Add(binding(w.ns, "readers", "alice")))
	_, err := operator("by-hand").Ensure(w.ctx, binding(w.ns, "readers", "mallory"))
	require.NoError(t, err)

	r := w.mustRun("owners", "rolebindings/readers", "-o", "json")

	assert.JSONEq(t, `{
		"object": {"group": "rbac.authorization.k8s.io", "kind": "RoleBinding", "namespace": "NS", "name": "readers"},
		"holders": [{
			"id": "ID", "claim": "Valid", "record": "Valid", "manager": "backup-operator", "scope": "(default)", "mode": "Exclusive",
			"owner": {"group": "example.com", "kind": "Backup", "namespace": "NS", "name": "nightly", "state": "Alive"}
		}],
		"subjects": [{"kind": "User", "name": "alice", "addedBy": ["ID"]}, {"kind": "User", "name": "mallory", "addedBy": []}]
	}`, strings.ReplaceAll(w.plain(r.stdout), claim.ID(manager, claim.Owner(w.backupRef("nightly"))), "ID"))
	assert.Contains(t, w.mustRun("owners", "bk/nightly").stdout, "It has no claim and no record.")
	w.expectRefusal("cannot read ConfigMap "+w.ns+"/none", "owners", "cm/none")
}
