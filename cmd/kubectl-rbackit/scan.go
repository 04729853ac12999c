package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

const pageSize = 250

// query says what to list. The zero value is the metadata of every object.
type query struct {
	namespace string
	selector  labels.Selector
	// whole asks for more than the metadata of the seven kinds.
	whole bool
}

// claimed selects the objects that have any claim.
func claimed() labels.Selector { return labels.SelectorFromSet(labels.Set{claim.OwnedLabel: "true"}) }

// unlisted is a kind that could not be listed or, without a Kind, an API group whose kinds are not known.
type unlisted struct {
	Group  string `json:"group,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Reason string `json:"reason"`
}

// scan calls visit with the matching objects of every kind, and returns the kinds that it could not list. visit must not
// keep an object, which would keep its whole page in memory.
func (c *cluster) scan(ctx context.Context, q query, visit func(*kinds.Kind, client.Object)) ([]unlisted, error) {
	gaps, seen := slices.Clone(c.undiscovered), 0
	for i, k := range c.kinds {
		if q.namespace != "" && !k.Namespaced {
			continue
		}
		show := func() {
			c.progress.show(fmt.Sprintf("Listing kind %d of %d: %d objects so far", i+1, len(c.kinds), seen))
		}
		show()
		err := c.list(ctx, k, q, func(obj client.Object) {
			visit(k, obj)
			if seen++; seen%progressStep == 0 {
				show()
			}
		})
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			gaps = append(gaps, unlisted{Group: k.GVK.Group, Kind: k.GVK.Kind, Reason: listFailure(err, q)})
		}
	}
	return gaps, nil
}

// list holds one page at a time. client-go's pager answers an expired token by fetching everything at once.
func (c *cluster) list(ctx context.Context, k *kinds.Kind, q query, visit func(client.Object)) error {
	for token := ""; ; {
		page := c.newPage(k, q)
		err := c.client.List(ctx, page, &client.ListOptions{Namespace: q.namespace, LabelSelector: q.selector, Limit: pageSize, Continue: token})
		// A slow scan outlasts etcd's history. The server then offers a token that goes on at the same key, in the present.
		if next := errs.StatusOf(err).Continue; apierrors.IsResourceExpired(err) && next != "" && next != token {
			token = next
			continue
		}
		if err != nil {
			return err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			item.GetObjectKind().SetGroupVersionKind(k.GVK) // a claim is void on another kind
			visit(item.(client.Object))
			return nil
		})
		if token = page.GetContinue(); err != nil || token == "" {
			return err
		}
	}
}

func (c *cluster) newPage(k *kinds.Kind, q query) client.ObjectList {
	gvk := k.GVK.GroupVersion().WithKind(k.GVK.Kind + "List")
	if q.whole && k.Form == kinds.BuiltIn {
		typed, _ := c.client.Scheme().New(gvk) // client-go's scheme has the seven
		return typed.(client.ObjectList)
	}
	page := &metav1.PartialObjectMetadataList{}
	page.SetGroupVersionKind(gvk)
	return page
}

// listFailure words all refusals alike, so that fifty of them make one sentence.
func listFailure(err error, q query) string {
	switch {
	case !apierrors.IsForbidden(err):
		return err.Error()
	case q.namespace == "":
		return "forbidden: ask for the permission to list cluster-wide"
	}
	return "forbidden: ask for the permission to list in " + q.namespace
}

// incomplete returns an error that names each of gaps, or nil if there are none.
func incomplete(gaps []unlisted) error {
	if len(gaps) == 0 {
		return nil
	}
	var reasons []string
	names := map[string][]string{}
	for _, gap := range gaps {
		if names[gap.Reason] == nil {
			reasons = append(reasons, gap.Reason)
		}
		name := "the group " + gap.Group
		if gap.Kind != "" {
			name = kindName(schema.GroupKind{Group: gap.Group, Kind: gap.Kind})
		}
		names[gap.Reason] = append(names[gap.Reason], name)
	}
	var parts []string
	for _, reason := range reasons {
		parts = append(parts, strings.Join(names[reason], ", ")+": "+reason)
	}
	return fmt.Errorf("claims may have been missed, since these could not be listed: %s", strings.Join(parts, "; "))
}
