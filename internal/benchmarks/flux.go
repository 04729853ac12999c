package main

import (
	"context"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func fluxPeer() peer { return peer{"Flux", setUpFlux} }

func setUpFlux(_ context.Context, o *operator) (calls, error) {
	typed, err := o.ownedCopies()
	if err != nil {
		return calls{}, err
	}
	var members []*unstructured.Unstructured
	for _, obj := range typed {
		member, err := normalize.ToUnstructured(obj)
		if err != nil {
			return calls{}, err
		}
		members = append(members, member)
	}
	if err := normalize.UnstructuredList(members); err != nil {
		return calls{}, err
	}
	// The poller is only for waiting until objects are ready, which no peer does here.
	resources := ssa.NewResourceManager(o.cached, nil, ssa.Owner{Field: manager, Group: "example.com"})
	resources.SetConcurrency(concurrency)
	resources.SetOwnerLabels(members, o.owner.Name, o.owner.Namespace)
	return calls{
		sync: func(ctx context.Context) error {
			_, err := resources.ApplyAll(ctx, members, ssa.DefaultApplyOptions())
			return err
		},
		prune: func(ctx context.Context) error {
			_, err := resources.DeleteAll(ctx, members, ssa.DefaultDeleteOptions())
			return err
		},
	}, nil
}
