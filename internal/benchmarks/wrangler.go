package main

import (
	"context"
	"fmt"

	"github.com/rancher/wrangler/v3/pkg/apply"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

func wranglerPeer() peer { return peer{"wrangler", setUpWrangler} }

func setUpWrangler(ctx context.Context, o *operator) (calls, error) {
	informers, err := wranglerInformers(ctx, o)
	if err != nil {
		return calls{}, err
	}
	// An object without a kind is looked up in a global scheme of wrangler's.
	owner, err := o.copyWithKind(o.owner)
	if err != nil {
		return calls{}, err
	}
	var members []runtime.Object
	for _, desired := range o.desired {
		member, err := o.copyWithKind(desired)
		if err != nil {
			return calls{}, err
		}
		members = append(members, member)
	}
	applier := apply.New(o.cluster.discovery, apply.NewClientFactory(o.config)).
		WithCacheTypes(informers...).
		WithStrictCaching().
		WithRateLimiting(1e9). // by default, an owner gets one pass a second after its first ten
		WithSetID(manager).
		WithOwner(owner).
		WithSetOwnerReference(true, true)
	return calls{
		sync:  func(ctx context.Context) error { return applier.WithContext(ctx).ApplyObjects(members...) },
		prune: func(ctx context.Context) error { return applier.WithContext(ctx).ApplyObjects() },
	}, nil
}

// kindInformer is what wrangler's apply needs of one of its generated controllers, whose informers are typed too.
type kindInformer struct {
	gvk      schema.GroupVersionKind
	informer toolscache.SharedIndexInformer
}

func (k kindInformer) GroupVersionKind() schema.GroupVersionKind { return k.gvk }
func (k kindInformer) Informer() toolscache.SharedIndexInformer  { return k.informer }

func wranglerInformers(ctx context.Context, o *operator) ([]apply.InformerGetter, error) {
	var getters []apply.InformerGetter
	for _, kind := range o.shape.kinds {
		gvk, err := apiutil.GVKForObject(kind, o.cached.Scheme())
		if err != nil {
			return nil, err
		}
		informer, err := o.informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		shared, ok := informer.(toolscache.SharedIndexInformer)
		if !ok {
			return nil, fmt.Errorf("the informer for %s is a %T, which wrangler cannot read", gvk.Kind, informer)
		}
		getters = append(getters, kindInformer{gvk, shared})
	}
	return getters, nil
}
