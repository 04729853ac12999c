package syncer

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
)

func TestACustomResourceWaitsForItsCRD(t *testing.T) {
	widgets, w := crd("Widget"), widget("w")
	scenarios{
		"a new CRD is awaited once, before the next stage": {
			members: items{w.unmapped(), widget("other").unmapped(), account("a"), widgets, crd("Gadget")},
			want: rounds{
				"create CRD widgets.x.io, create CRD gadgets.x.io", "await CRD widgets.x.io", "create ServiceAccount a", "create Widget w, create Widget other",
			},
		},
		"so is a stored one that is not established": {
			stored: items{widgets}, members: items{widgets, w},
			want: rounds{"await CRD widgets.x.io", "create Widget w"},
		},
		"and an established one, if discovery lacks the version": {
			stored: items{widgets.established()}, members: items{widgets, w.unmapped()},
			want: rounds{"await CRD widgets.x.io", "create Widget w"},
		},
		"not one that is served": {
			stored: items{widgets.established()}, members: items{widgets, w},
			want: rounds{"create Widget w"},
		},
		"one that is being deleted has its objects skipped": {
			stored: items{widgets.terminating()}, members: items{widgets, w.unmapped()},
			want: rounds{"leave CRD widgets.x.io: failed", "leave Widget w: withheld"},
			ends: results{"Widget w": "Skipped: it is being deleted"},
		},
		"a version that the CRD does not serve is not awaited": {
			members: items{widgets.with(func(obj client.Object) {
				unstructured.RemoveNestedField(obj.(*unstructured.Unstructured).Object, "spec", "versions")
			}), w.unmapped()},
			want: rounds{"create CRD widgets.x.io", "create Widget w"},
		},
		"a dry run skips the objects of a CRD that it would create": {
			members: items{widgets, w.unmapped()}, dryRun: true,
			want: rounds{"create CRD widgets.x.io", "leave Widget w: withheld"},
			ends: results{"Widget w": "Skipped: a dry run does not create it"},
		},
		"not on the fake client, which gives no UID and establishes nothing": {
			members: items{widgets, w.unmapped()},
			after:   map[string]func(*world){"create CRD widgets.x.io": func(w *world) { w.objects[widgets.key()].SetUID("") }},
			want:    rounds{"create CRD widgets.x.io", "create Widget w"},
		},
		"not in a dry run": {
			stored: items{widgets}, members: items{widgets, w.unmapped()}, dryRun: true,
			want: rounds{"create Widget w"},
		},
		"not for a member that is kept or refused": {
			members: items{widgets, w.kept(), widget("refused").misplaced()},
			want:    rounds{"create CRD widgets.x.io", "leave Widget refused: failed"},
		},
		"a CRD that is not established in time withholds its objects, and has not failed itself": {
			members: items{widgets, w.unmapped(), service("s")},
			fails:   failures{"await CRD widgets.x.io": forbidden()},
			want:    rounds{"create CRD widgets.x.io", "await CRD widgets.x.io: failed", "leave Widget w: withheld, create Service s"},
			ends:    results{"CRD widgets.x.io": "Created", "Widget w": "Failed: until CustomResourceDefinition widgets.x.io can be ensured"},
		},
		"one that could not be created withholds them at once": {
			members: items{widgets, w.unmapped()},
			fails:   failures{"create CRD widgets.x.io": forbidden()},
			want:    rounds{"create CRD widgets.x.io: failed", "leave Widget w: withheld"},
		},
		"one whose change was refused withholds nothing": {
			stored: items{widgets.established()}, members: items{widgets.edited(), w},
			fails: failures{"patch CRD widgets.x.io": forbidden()},
			want:  rounds{"patch CRD widgets.x.io: failed", "create Widget w"},
		},
	}.check(t)
}

func TestAKindThatDiscoveryLacksHasTheScopeOfItsCRD(t *testing.T) {
	t.Parallel()
	clusterScoped := crd("Widget").with(func(obj client.Object) {
		assert.NoError(t, unstructured.SetNestedField(obj.(*unstructured.Unstructured).Object, "Cluster", "spec", "scope"))
	})
	for name, test := range map[string]struct {
		given, member item
		namespaced    bool
	}{
		"the CRD says":         {clusterScoped, widget("w").unmapped(), false},
		"the server has said":  {clusterScoped, widget("w"), true},
		"another kind's CRD":   {crd("Gadget"), widget("w").unmapped(), true},
		"a look-alike of that": {widget("w").with(copySpecOf(clusterScoped)), widget("w").unmapped(), true},
	} {
		set := &Set{Options: &Options{Scheme: scheme.Scheme}}
		set.Define(test.given.obj)
		assert.Equal(t, test.namespaced, set.Scoped(test.member.kind).Namespaced, name)
		assert.True(t, test.member.kind.Namespaced, "the given Kind is not changed")
		assert.Equal(t, name == "the server has said", set.CheckScope(set.Scoped(test.member.kind)) != nil, name)
	}
}

func TestTheWaitForACRDEndsAfterTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := crd("Widget")
		sy := New(kube.New(fake.NewClientBuilder().WithObjects(never.obj).Build(), "test"), false)
		c := &Call{Kind: never.kind, Key: never.key().Object, Options: &Options{}}

		o := sy.newRunner(newState(&Set{Options: c.Options}, sy.Client.ListsIn)).awaitCRD(t.Context(), c)

		assert.ErrorIs(t, o.Err, errs.ErrMissing)
		assert.ErrorContains(t, o.Err, "CustomResourceDefinition widgets.x.io: it was not established within 10s")
	})
}

func copySpecOf(source item) func(client.Object) {
	return func(obj client.Object) {
		obj.(*unstructured.Unstructured).Object["spec"] = source.obj.(*unstructured.Unstructured).Object["spec"]
	}
}
