package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ownership"
)

func TestOrphansFindsWhatNoOperatorComesBackFor(t *testing.T) {
	w := newWorld(t)
	living, lost := w.backup("living"), w.backupRef("lost")
	w.sync(operator(manager).For(living).Add(role(w.ns, "held")).Add(role(w.far, "held")))
	w.stuck("stuck", role(w.far, "last-claim"))
	w.delete(role(w.far, "last-claim"))

	copied, controlled := w.claimedBy(lost, configMap(w.ns, "original")), w.claimedBy(lost, configMap(w.ns, "original"))
	copied.SetName("copied")
	controlled.SetName("controlled")
	controlled.SetOwnerReferences([]metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Backup", Name: "living", UID: living.GetUID(), Controller: ptr.To(true)},
	})
	unreadable := configMap(w.ns, "unreadable")
	unreadable.Annotations = map[string]string{"owner.rbackit/a": "{", "owner.rbackit/b": `{"format":9}`, "record.rbackit/c": "{"}
	w.create(copied, controlled, unreadable, w.claimedBy(lost, role(w.ns, "one")), w.claimedBy(lost, role(w.ns, "two")),
		w.claimedBy(lost, &rbacv1.ClusterRole{ObjectMeta: named("", w.ns)}))

	r := w.mustRun("orphans")

	assert.Equal(t, `PROBLEM | OBJECT | MANAGER | DETAIL
Waiting | Backup.example.com NS/stuck | backup-operator | finalizer rbackit/HASH
Void | ConfigMap NS/copied | backup-operator | annotation owner.rbackit/HASH
Damaged | ConfigMap NS/unreadable | - | annotation owner.rbackit/a
Newer | ConfigMap NS/unreadable | - | annotation owner.rbackit/b
OwnerGone | Role NS/one | backup-operator | owner Backup.example.com NS/lost
OwnerGone | Role NS/two | backup-operator | owner Backup.example.com NS/lost
`, regexp.MustCompile("[0-9a-f]{32}").ReplaceAllString(w.plain(r.stdout), "HASH"))
	assert.Equal(t, 2, strings.Count(r.requests.String(), "get "), "each owner is asked for once")
	assert.Empty(t, r.requests.Writes())

	assert.Equal(t, "No orphans found in namespace "+w.far+". -A looks everywhere.\n", w.mustRun("orphans", "-n", w.far).stdout)
	assert.Contains(t, w.plain(w.run("orphans", "-A").stdout), "OwnerGone | ClusterRole NS |")
}

func TestOrphansAsJSON(t *testing.T) {
	w := newWorld(t)
	w.create(w.claimedBy(w.backupRef("lost"), configMap(w.ns, "left")))

	assert.JSONEq(t, `{"items": [{
		"problem": "OwnerGone", "object": {"kind": "ConfigMap", "namespace": "NS", "name": "left"},
		"key": "`+claimKey(w.backupRef("lost"))+`", "manager": "backup-operator",
		"owner": {"group": "example.com", "kind": "Backup", "namespace": "NS", "name": "lost", "state": "Gone"}
	}]}`, w.plain(w.mustRun("orphans", "-ojson").stdout))
	assert.Equal(t, "items: []\n", w.mustRun("orphans", "-oyaml", "-n", w.far).stdout)
}

// expectUnknown claims an object for an owner that the plugin must not take for gone.
func (w *world) expectUnknown(o ownership.Ref, reason string) {
	w.Helper()
	dependent := w.claimedBy(o, role(w.far, "doubtful"))
	w.create(dependent)
	defer w.delete(dependent)

	r := w.run("orphans", "-n", w.far, "-ojson")
	assert.Equal(w, exitFailed, r.code)
	items := decode[orphansReport](w, r).Items
	require.Len(w, items, 1)
	assert.Equal(w, ownerUnknown, items[0].Problem)
	assert.Contains(w, items[0].Owner.Reason, reason)
}

func TestOnlyANotFoundThatNamesTheOwnerMeansGone(t *testing.T) {
	w := newWorld(t)
	backups := schema.GroupResource{Group: "example.com", Resource: "backups"}

	w.fail("/backups/lost", apierrors.NewNotFound(backups, "another"))
	w.expectUnknown(w.backupRef("lost"), `"another" not found`)
	w.intercept(func(to http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/backups/lost") {
			http.NotFound(to, r)
			return true
		}
		return false
	})
	w.expectUnknown(w.backupRef("lost"), "could not find the requested resource")
	w.expectRefusal("cannot tell whether Backup.example.com "+w.ns+"/lost exists", releaseArgs("bk/lost")...)

	w.expectUnknown(ownership.Ref{Kind: "Namespace", Namespace: w.ns, Name: "lost"}, "whether its kind has namespaces")
	w.expectUnknown(ownership.Ref{Group: "networking.k8s.io", Kind: "SwitchedOff", Name: "lost"}, "in no CRD's group")
	w.fail("/customresourcedefinitions", apierrors.NewServiceUnavailable("not now"))
	w.expectUnknown(ownership.Ref{Group: "example.net", Kind: "Vault", Name: "lost"}, "the CRDs cannot be read")
}

func TestAnOwnerWhoseCRDIsNotServedIsNotGone(t *testing.T) {
	w := newSoleWorld(t)
	crd := w.installCRD("Paused", "Cluster")
	w.patch(crd, `{"spec": {"versions": [{"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)
	w.awaitDiscovery("Paused", false)

	w.expectUnknown(ownership.Ref{Group: "example.org", Kind: "Paused", Name: "one"}, "its CRD pauseds.example.org exists")
}

func TestAnAggregatedAPIThatIsDownIsReportedAndTheRestIsShown(t *testing.T) {
	w := newSoleWorld(t)
	nightly := w.stuck("nightly", configMap(w.far, "settings"))
	// Its Service does not exist, so the server has no address to try.
	service := &unstructured.Unstructured{}
	require.NoError(t, service.UnmarshalJSON([]byte(`{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": {"name": "v1.down.example.com"},
		"spec": {"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
			"service": {"namespace": "`+w.ns+`", "name": "none"}}}`)))
	awaitBroken := func(broken bool) {
		w.eventually(func() bool {
			c, err := connect(w.ctx, &options{connection: connection{kubeconfig: w.kubeconfig}}, nil)
			return err == nil && broken == (len(c.undiscovered) > 0)
		})
	}
	w.create(service)
	defer awaitBroken(false)
	defer w.delete(service)
	awaitBroken(true)

	r := w.run("tree", "bk/nightly")
	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stdout, "ConfigMap settings")
	assert.Contains(t, r.stderr, "the group down.example.com: discovery failed")

	assert.Equal(t, exitFailed, w.confirm("bk/nightly").code)
	assert.False(t, w.exists(configMap(w.far, "settings")))
	assert.True(t, w.exists(nightly))

	w.expectUnknown(ownership.Ref{Group: "down.example.com", Kind: "Vault", Name: "one"}, "discovery failed")
}

func TestAForgedOwnerDoesNotChooseWhatIsRequested(t *testing.T) {
	w := newWorld(t)
	w.create(configMap(w.ns, "elsewhere"))
	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		assert.NotContains(t, r.URL.Path, "elsewhere")
		return false
	})

	w.expectUnknown(ownership.Ref{Kind: "Secret", Namespace: w.ns, Name: "../configmaps/elsewhere"}, "no object can have that name")
	w.expectUnknown(ownership.Ref{Kind: "ConfigMap", Namespace: "other/../" + w.ns, Name: "elsewhere"}, "no object can have that name")
}

func TestFindingNothingIsNotAnAllClearWhileAKindCouldNotBeListed(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")
	w.fail("/secrets", apierrors.NewServiceUnavailable("not now"))

	assert.Equal(t, "No orphans found among the kinds that could be listed.\n", w.run("orphans").stdout)
	assert.Contains(t, w.run("tree", "bk/nightly").stdout, "no claims found among the kinds that could be listed\n")
}
