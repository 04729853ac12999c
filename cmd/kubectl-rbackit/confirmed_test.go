package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// scene is a stuck owner that shares one binding with a living owner, and holds a ConfigMap.
type scene struct {
	*world
	nightly, weekly client.Object
}

func newScene(t *testing.T) scene {
	w := newWorld(t)
	s := scene{world: w, nightly: w.backup("nightly"), weekly: w.backup("weekly")}
	w.sync(operator(manager).For(s.weekly).Add(binding(w.far, "shared", "bob"), ensure.Shared()))
	w.sync(operator(manager).For(s.nightly).Add(binding(w.far, "shared", "alice", "bob"), ensure.Shared()).Add(configMap(w.far, "settings")))
	w.delete(s.nightly)
	return s
}

func (s scene) lastSharerLeaves() { s.sync(operator(manager).For(s.weekly)) }

func (s scene) sharerDropsBob() {
	s.sync(operator(manager).For(s.weekly).Add(binding(s.far, "shared", "carol"), ensure.Shared()))
}

func (s scene) objectIsReplaced() {
	settings := configMap(s.far, "settings")
	s.exists(settings)
	s.delete(settings)
	settings.UID, settings.ResourceVersion = "", ""
	s.create(settings)
}

func (s scene) claimIsRewritten() {
	settings := configMap(s.far, "settings")
	s.exists(settings)
	assert.NoError(s, ownership.Set(settings, ownership.Claim{Manager: manager, Owner: s.backupRef("nightly"), Scope: "other"}))
	assert.NoError(s, server.admin.Update(s.ctx, settings))
}

// sharerArrives turns the Delete of the ConfigMap into a Detach.
func (s scene) sharerArrives() {
	settings := configMap(s.far, "settings")
	s.exists(settings)
	assert.NoError(s, server.admin.Update(s.ctx, s.claimedBy(s.backupRef("weekly"), settings)))
}

func (s scene) contributorArrives() {
	settings := configMap(s.far, "settings")
	settings.Data = map[string]string{"weekly": "on"}
	s.sync(operator("audit").For(s.weekly).Add(settings, ensure.WhenForeign(ensure.Contribute)))
}

func (s scene) objectIsClaimed() { s.create(s.claimedBy(s.backupRef("nightly"), role(s.far, "late"))) }

func (s scene) ownerIsRestored() {
	s.patch(s.nightly, `{"metadata": {"finalizers": null}}`)
	s.backup("nightly")
}

func (s scene) ownerIsReplacedAndDeleted() {
	s.ownerIsRestored()
	s.patch(s.nightly, `{"metadata": {"finalizers": ["`+operator(manager).FinalizerName()+`"]}}`)
	s.delete(s.nightly)
}

func TestAPlanThatHasChangedIsNotCarriedOut(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(scene){
		"another action":  scene.lastSharerLeaves,
		"other changes":   scene.sharerDropsBob,
		"another UID":     scene.objectIsReplaced,
		"another claim":   scene.claimIsRewritten,
		"a contribution":  scene.contributorArrives,
		"one more object": scene.objectIsClaimed,
		"another owner":   scene.ownerIsReplacedAndDeleted,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			p := s.plan("bk/nightly")
			change(s)
			s.expectRefusal("its plan has changed or the digest is wrong", releaseArgs("bk/nightly", "--confirm", p.Digest)...)
		})
	}
}

func TestADigestIsForItsOwnKindsAndGaps(t *testing.T) {
	w := newWorld(t)
	w.create(w.claimedBy(w.backupRef("lost"), configMap(w.far, "settings")))
	const refusal = "its plan has changed or the digest is wrong"

	w.expectRefusal(refusal, releaseArgs("bk/lost", "--confirm", "yes")...)
	w.expectRefusal(refusal, releaseArgs("bk/lost", "--confirm", w.plan("bk/lost", "--kinds=roles").Digest)...)
	p := w.plan("bk/lost")
	w.fail("/secrets", apierrors.NewServiceUnavailable("not now"))
	w.expectRefusal(refusal, releaseArgs("bk/lost", "--confirm", p.Digest)...)
}

func TestAChangeAfterTheDigestWasCheckedIsNotActedOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		method, object string
		change         func(scene)
	}{
		"a Detach becomes a Delete": {http.MethodPatch, "shared", scene.lastSharerLeaves},
		"a Detach takes more":       {http.MethodPatch, "shared", scene.sharerDropsBob},
		"a Delete becomes a Detach": {http.MethodDelete, "settings", scene.sharerArrives},
		"the object is replaced":    {http.MethodDelete, "settings", scene.objectIsReplaced},
		"the claim is rewritten":    {http.MethodGet, "settings", scene.claimIsRewritten},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			p := s.plan("bk/nightly")
			s.before(c.method, "/"+c.object, func() { c.change(s) })

			r := s.carryOut(p, "bk/nightly")

			assert.Equal(t, exitFailed, r.code)
			assert.Contains(t, r.stdout, "/"+c.object+": it has changed since the plan was made")
			for _, write := range r.requests.Writes() {
				assert.True(t, write.Name != c.object || write.Status >= http.StatusBadRequest, write.String())
			}
			assert.True(t, s.exists(s.nightly))
		})
	}
}

func TestAChangeThatLeavesThePlanAsItIsDoesNotStopIt(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.patch(configMap(s.far, "settings"), `{"data": {"level": "debug"}}`)
	s.before(http.MethodPatch, "/shared", func() {
		s.sync(operator(manager).For(s.weekly).Add(binding(s.far, "shared", "bob", "carol"), ensure.Shared()))
	})

	r := s.carryOut(p, "bk/nightly")

	require.Zero(t, r.code, r.stdout)
	assert.Equal(t, http.StatusConflict, r.requests.Writes()[0].Status)
	assert.Equal(t, []string{"bob", "carol"}, s.usersOf(s.far, "shared"))
}

func TestAnObjectThatIsClaimedDuringAReleaseStaysAndKeepsTheFinalizer(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.before(http.MethodPatch, "/shared", s.objectIsClaimed)

	r := s.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "has gained claims since the plan was made")
	assert.Equal(t, "patch rolebindings NS-far/shared, delete configmaps NS-far/settings", s.plain(r.requests.Writes().String()))
}

func TestAnOwnerThatComesBackDuringAReleaseLosesNothingMore(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.before(http.MethodGet, "/shared", s.ownerIsRestored)

	r := s.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stdout, "exists, and is not being deleted")
	assert.Empty(t, r.requests.Writes())
}

func TestOnlyTheConfirmedOwnerLosesItsFinalizer(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.before(http.MethodPatch, "/backups/nightly", s.ownerIsReplacedAndDeleted)

	r := s.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "another owner has taken its name")
	assert.True(t, s.exists(s.nightly))
}

func TestAnOwnerThatComesBackWithItsCRDDuringAReleaseLosesNothingMore(t *testing.T) {
	w := newSoleWorld(t)
	w.create(w.claimedBy(ownership.Ref{Group: "example.org", Kind: "Restored", Namespace: w.ns, Name: "main"}, configMap(w.far, "settings")))
	const name = "Restored.example.org/main"
	p := w.plan(name)
	w.before(http.MethodGet, "/settings", func() {
		w.create(newCRD("Restored", "restored", "Namespaced"))
	})
	defer w.uninstallCRD(newCRD("Restored", "restored", "Namespaced"), "Restored")

	r := w.carryOut(p, name)

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stdout, "its CRD restoreds.example.org exists")
	assert.Empty(t, r.requests.Writes())
}

func TestAnOwnerThatCannotBeReadDuringAReleaseLosesNothingMore(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.before(http.MethodGet, "/shared", func() { s.fail("/backups/nightly", apierrors.NewServiceUnavailable("not now")) })

	r := s.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stdout, "cannot tell whether")
	assert.Empty(t, r.requests.Writes())
}

func TestAKindThatCannotBeListedAfterTheReleasesKeepsTheFinalizer(t *testing.T) {
	s := newScene(t)
	p := s.plan("bk/nightly")
	s.before(http.MethodPatch, "/shared", func() { s.fail("/secrets", apierrors.NewServiceUnavailable("not now")) })

	r := s.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "could not be listed: Secret")
	assert.True(t, s.exists(s.nightly))
}
