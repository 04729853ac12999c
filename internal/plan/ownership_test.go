package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

func targetOf(owner string) Target {
	h := NewHolder("operator", ownership.Ref{Kind: "Backup", Namespace: "ns", Name: owner}, claim.Hash(""))
	return Target{Kind: kinds.ConfigMap, Key: client.ObjectKey{Namespace: "ns", Name: "x"}, Holder: h, RecordKey: h.RecordKey}
}

// mark puts a claim or an ownerReference on an object.
type mark func(obj client.Object)

func claimed(owner string, mode claim.Mode) mark {
	return func(obj client.Object) {
		t := targetOf(owner)
		f := t.Kind.Read(obj)
		desired := t.desiredClaim(claim.Claim{Mode: mode, Scope: "default"})
		t.setClaim(&f, &desired)
		kinds.SetMetadata(obj, f.Metadata)
	}
}

func controlledBy(owner string) mark {
	return func(obj client.Object) {
		obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Backup", Name: owner, Controller: ptr.To(true)}})
	}
}

func damagedClaim(obj client.Object) {
	metav1.SetMetaDataAnnotation(&obj.(*corev1.ConfigMap).ObjectMeta, claim.Prefix+"damaged", "{")
}

func TestWhoMayHoldAnExistingObject(t *testing.T) {
	// A cell has the outcomes under Refuse, Skip, Contribute and Adopt. E, S and C are the mode of the claim that the
	// owner "me" gets; x is a failure, and - a skip.
	for name, row := range map[string]struct {
		marks             []mark
		exclusive, shared string
	}{
		"nobody's":                        {nil, "x-CE", "x-CS"},
		"a contributor's":                 {[]mark{claimed("other", claim.Contributor)}, "x-CE", "x-CS"},
		"another's controller":            {[]mark{controlledBy("other")}, "x-Cx", "x-Cx"},
		"another's, unreadably":           {[]mark{damagedClaim}, "x-Cx", "x-Cx"},
		"another's":                       {[]mark{claimed("other", claim.Exclusive)}, "x-Cx", "x-Cx"},
		"shared by others":                {[]mark{claimed("other", claim.Shared)}, "x-Cx", "SSSS"},
		"controlled by me":                {[]mark{controlledBy("me")}, "EEEE", "SSSS"},
		"controlled by me, but another's": {[]mark{controlledBy("me"), claimed("other", claim.Exclusive)}, "x-Cx", "x-Cx"},
		"controlled by me, but shared":    {[]mark{controlledBy("me"), claimed("other", claim.Shared)}, "x-Cx", "SSSS"},
		"my contribution":                 {[]mark{claimed("me", claim.Contributor)}, "x-CE", "x-CS"},
		"my contribution, my controller":  {[]mark{claimed("me", claim.Contributor), controlledBy("me")}, "x-CE", "x-CS"},
		"my contribution to another's":    {[]mark{claimed("me", claim.Contributor), claimed("other", claim.Exclusive)}, "x-Cx", "x-Cx"},
		"mine":                            {[]mark{claimed("me", claim.Exclusive)}, "EEEE", "SSSS"},
		"mine, another's controller":      {[]mark{claimed("me", claim.Exclusive), controlledBy("other")}, "EEEE", "SSSS"},
		"mine, with a damaged claim":      {[]mark{claimed("me", claim.Exclusive), damagedClaim}, "EEEE", "SSSS"},
		"mine and another's":              {[]mark{claimed("me", claim.Exclusive), claimed("other", claim.Exclusive)}, "EEEE", "x-xx"},
		"shared by me alone":              {[]mark{claimed("me", claim.Shared)}, "EEEE", "SSSS"},
		"shared, another's controller":    {[]mark{claimed("me", claim.Shared), controlledBy("other")}, "EEEE", "SSSS"},
		"shared by me and others":         {[]mark{claimed("me", claim.Shared), claimed("other", claim.Shared)}, "x-xx", "SSSS"},
		"shared by me, and another's":     {[]mark{claimed("me", claim.Shared), claimed("other", claim.Exclusive)}, "x-xx", "SSSS"},
		"shared, with a damaged claim":    {[]mark{claimed("me", claim.Shared), damagedClaim}, "x-xx", "SSSS"},
	} {
		for shared, want := range map[bool]string{false: row.exclusive, true: row.shared} {
			t.Run(fmt.Sprintf("%s, shared=%v", name, shared), func(t *testing.T) {
				var got strings.Builder
				for _, policy := range []ForeignPolicy{Refuse, Skip, Contribute, Adopt} {
					got.WriteString(outcomeOf(t, row.marks, Ownership{Shared: shared, Foreign: policy}))
				}
				assert.Equal(t, want, got.String())
			})
		}
	}
}

func outcomeOf(t *testing.T, marks []mark, o Ownership) string {
	request := Ensure{Target: targetOf("me"), Desired: &corev1.ConfigMap{Data: map[string]string{"k": "v"}}, Ownership: o}
	live := kinds.ConfigMap.Blank(request.Target.Key)
	for _, put := range marks {
		put(live)
	}
	d := request.Plan(live)
	if d.Err == nil {
		require.Equal(t, Write, d.Op)
		return string(request.Target.ownClaim(d.Next).Mode[:1])
	}
	require.ErrorIs(t, d.Err, errs.ErrNotOwned)
	require.Equal(t, None, d.Op)
	if d.Skip {
		return "-"
	}
	return "x"
}

func TestNoRowOfTheTableTakesAnObjectFromSomebodyElse(t *testing.T) {
	for own := outsider; own <= holdsShared; own <<= 1 {
		for other := controller; other <= exclusiveHolder; other <<= 1 {
			for policy := Refuse; policy <= Adopt; policy <<= 1 {
				for wanted := wantsExclusive; wanted <= wantsShared; wanted <<= 1 {
					holdsAlready := own == holdsExclusive || own == holdsShared
					joins := other == sharer && wanted == wantsShared
					switch decideOwnership(own, other, wanted, policy) {
					case hold:
						assert.True(t, holdsAlready || joins, "own %b, other %b, wanted %b, policy %b", own, other, wanted, policy)
					case contribute:
						assert.True(t, policy == Contribute && !holdsAlready, "own %b, other %b, wanted %b, policy %b", own, other, wanted, policy)
					}
				}
			}
		}
	}
}
