package main

import (
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// guard is the client that Finalize gets. It holds Finalize to a confirmed plan.
//
// Left alone, Finalize would list again, and after a conflict would read the object again and decide anew: if the last other
// sharer has left meanwhile, a confirmed Detach becomes a Delete. Here a list has only the names in the plan, so Finalize must
// read each object, and that read fails unless the object still calls for its step. Every write of the library is locked to
// the version that it has read, so nothing can slip in after that check.
type guard struct {
	client.Client
	planner *planner
	// steps are those that write.
	steps map[ref]*step
}

func newGuard(pl *planner, p *releasePlan) *guard {
	g := &guard{Client: pl.cluster.client, planner: pl, steps: map[ref]*step{}}
	for i := range p.Items {
		if s := &p.Items[i]; s.writes() {
			g.steps[s.Object] = s
		}
	}
	return g
}

// List implements client.Reader, without a request.
func (g *guard) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	page, ok := list.(*metav1.PartialObjectMetadataList)
	if !ok {
		return errors.New("a plan has only the names of objects: report this as a bug")
	}
	gk := schema.GroupKind{Group: page.GroupVersionKind().Group, Kind: strings.TrimSuffix(page.Kind, "List")}
	for r := range g.steps {
		if r.groupKind() == gk {
			page.Items = append(page.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}})
		}
	}
	return nil
}

// Get implements client.Reader.
func (g *guard) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	gvk, err := g.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	if err := g.Client.Get(ctx, key, obj, opts...); err != nil {
		return err
	}
	now := g.planner.stepFor(kindOf(gvk, key.Namespace != ""), obj)
	if planned := g.steps[now.Object]; planned == nil || planned.fingerprint() != now.fingerprint() {
		return errors.New("it has changed since the plan was made, and is left alone")
	}
	obj.SetManagedFields(nil) // Finalize keeps every binding until it ends, and does not need these
	return nil
}

// Patch implements client.Writer. A restore may bring the owner back during a long release, so each write asks first.
func (g *guard) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if _, err := g.planner.checkOwner(ctx); err != nil {
		return err
	}
	return g.Client.Patch(ctx, obj, patch, opts...)
}

// Delete implements client.Writer, and asks as Patch does.
func (g *guard) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	if _, err := g.planner.checkOwner(ctx); err != nil {
		return err
	}
	return g.Client.Delete(ctx, obj, opts...)
}
