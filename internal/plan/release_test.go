package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

func TestWhatAReleaseDoesToAnObject(t *testing.T) {
	volumeClaim := kinds.Other(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), true, kinds.Unstructured, nil)
	exclusive := claim.Claim{Mode: claim.Exclusive}
	deleting, orphaning := func(r *Release) { r.Target.Holder.Deleting = true }, func(r *Release) {
		r.Target.Holder.Deleting, r.Target.Holder.Orphaning = true, true
	}
	// A cell has the outcomes for a Secret, a volume claim, a Role and a RoleBinding: D is deleted, R retained, and L left less
	// the owner's part.
	for name, row := range map[string]struct {
		own        claim.Claim
		referenced bool
		set        func(*Release)
		want       string
	}{
		"exclusive":                         {exclusive, true, nil, "DRDD"},
		"disposable":                        {claim.Claim{Mode: claim.Exclusive, Disposable: true}, true, nil, "DDDD"},
		"disposable, in a Set that retains": {claim.Claim{Mode: claim.Exclusive, Disposable: true}, true, func(r *Release) { r.Retain = true }, "DDDD"},
		"retained":                          {claim.Claim{Mode: claim.Exclusive, Retain: true}, false, nil, "RRRD"},
		"shared":                            {claim.Claim{Mode: claim.Shared}, false, nil, "DDDD"},
		"a contribution":                    {claim.Claim{Mode: claim.Contributor}, false, nil, "LLLL"},
		"created by the contributor":        {claim.Claim{Mode: claim.Contributor, Created: true}, false, nil, "DLDD"},
		"inherited, and disposable":         {claim.Claim{Mode: claim.Contributor, Inherited: true, Disposable: true}, false, nil, "DDDD"},
		"stripped of its reference":         {exclusive, false, nil, "DRDD"},
		"the owner is being deleted":        {exclusive, true, deleting, "DRDD"},
		"orphaned, and not yet stripped":    {exclusive, true, orphaning, "RRRR"},
		"orphaned, and stripped":            {exclusive, false, deleting, "RRRR"},
		"orphaned, but shared":              {claim.Claim{Mode: claim.Shared}, false, orphaning, "DDDD"},
		"never referenced":                  {claim.Claim{Mode: claim.Exclusive, Unreferenced: true}, false, deleting, "DRDD"},
	} {
		var got string
		for _, k := range []*kinds.Kind{kinds.Secret, volumeClaim, kinds.Role, kinds.RoleBinding} {
			h := NewHolder("operator", ownership.Ref{Kind: "Backup", Namespace: "ns", Name: "me", UID: "1"}, claim.Hash(""))
			request := &Release{Target: Target{Kind: k, Key: client.ObjectKey{Namespace: "ns", Name: "x"}, Holder: h, RecordKey: h.RecordKey}}
			live := k.Blank(request.Target.Key)
			f, own := k.Read(live), request.Target.desiredClaim(row.own)
			request.Target.setClaim(&f, &own)
			if row.referenced {
				f.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Backup", Name: "me", UID: "1"}}
			}
			if row.set != nil {
				row.set(request)
			}
			switch d := request.Plan(k.With(live, f)); {
			case d.Op == Delete:
				got += "D"
			case d.Op == Write && wasRetained(d.Next):
				got += "R"
			case d.Op == Write:
				got += "L"
			}
		}
		assert.Equal(t, row.want, got, name)
	}
}

func TestARevocationLeavesABindingThatIsOrphanedOrClaimedAnew(t *testing.T) {
	h := NewHolder("operator", ownership.Ref{Kind: "Backup", Namespace: "ns", Name: "me"}, claim.Hash(""))
	target := Target{Kind: kinds.RoleBinding, Key: client.ObjectKey{Namespace: "ns", Name: "x"}, Holder: h, RecordKey: h.RecordKey}
	live := (&Ensure{Target: target, Desired: &rbacv1.RoleBinding{Subjects: []rbacv1.Subject{{Kind: "User", Name: "a"}}}}).Plan(nil).Next

	assert.Equal(t, Write, (&Revoke{Target: target, Exact: true, Claim: live.GetAnnotations()[h.ClaimKey]}).Plan(live).Op)
	assert.Equal(t, None, (&Revoke{Target: target, Exact: true, Claim: "an earlier one"}).Plan(live).Op)
	h.Deleting, h.Orphaning = true, true
	assert.Equal(t, None, (&Revoke{Target: target, Exact: true}).Plan(live).Op)
}

func TestAnOwnerThatAdoptsAnOrphanedBindingCanRevokeItsSubjects(t *testing.T) {
	target := func(owner string) Target {
		h := NewHolder("operator", ownership.Ref{Kind: "Backup", Namespace: "ns", Name: owner}, claim.Hash(""))
		return Target{Kind: kinds.RoleBinding, Key: client.ObjectKey{Namespace: "ns", Name: "x"}, Holder: h, RecordKey: h.RecordKey}
	}
	ensure := func(live client.Object, owner string, subjects ...rbacv1.Subject) client.Object {
		desired := &rbacv1.RoleBinding{Subjects: subjects}
		return (&Ensure{Target: target(owner), Desired: desired, Ownership: Ownership{Foreign: Adopt}, Prune: Prune{Stale: true}}).Plan(live).Next
	}
	alice, orphaning := rbacv1.Subject{Kind: "User", Name: "alice"}, target("first")
	orphaning.Holder.Deleting, orphaning.Holder.Orphaning = true, true

	live := (&Release{Target: orphaning}).Plan(ensure(nil, "first", alice)).Next
	assert.Empty(t, ensure(ensure(live, "second", alice), "second").(*rbacv1.RoleBinding).Subjects)
}
