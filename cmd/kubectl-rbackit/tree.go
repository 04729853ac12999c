package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// treeReport is all that one owner holds.
type treeReport struct {
	Owner    owner      `json:"owner"`
	Items    []held     `json:"items"`
	Unlisted []unlisted `json:"unlisted,omitempty"`
}

type held struct {
	Object ref `json:"object"`
	terms
}

// terms is a claim, less its owner.
type terms struct {
	Manager string `json:"manager,omitempty"`
	Scope   string `json:"scope,omitempty"`
	Mode    string `json:"mode,omitempty"`
	Retain  bool   `json:"retain,omitempty"`
	// Created says that a contributor has made the object, which its release may therefore delete.
	Created bool `json:"created,omitempty"`
}

func termsOf(h ownership.Holder) terms {
	return terms{Manager: h.Claim.Manager, Scope: h.Claim.Scope, Mode: h.Claim.Mode.String(), Retain: h.Retain, Created: h.Created}
}

func (t terms) modeText() string {
	switch {
	case t.Retain:
		return t.Mode + ", retained"
	case t.Created:
		return t.Mode + ", creator"
	}
	return t.Mode
}

func tree(ctx context.Context, c *cluster, opts *options) (report, error) {
	wanted, err := c.resolveOwner(ctx, opts.kind, opts.name)
	if err != nil {
		return nil, err
	}
	r := &treeReport{Owner: c.lookUp(ctx, wanted), Items: []held{}}
	r.Unlisted, err = c.scan(ctx, query{selector: claimed()}, func(k *kinds.Kind, obj client.Object) {
		for _, h := range ownership.Inspect(obj) {
			if h.ClaimState == ownership.Valid && ownerOf(h.Claim) == wanted {
				r.Items = append(r.Items, held{Object: refOf(k, obj), terms: termsOf(h)})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if r.Owner.State == gone && len(r.Items)+len(r.Unlisted) == 0 {
		return nil, fmt.Errorf("%s does not exist, and no claim names it: check the name and -n", wanted)
	}
	slices.SortFunc(r.Items, func(a, b held) int {
		return cmp.Or(strings.Compare(a.Manager, b.Manager), strings.Compare(a.Scope, b.Scope), a.Object.compare(b.Object))
	})
	return r, incomplete(r.Unlisted)
}

func (r *treeReport) writeText(t *text) {
	t.row(r.Owner.String())
	switch {
	case len(r.Items) > 0:
	case len(r.Unlisted) > 0:
		t.row("  no claims found among the kinds that could be listed")
	default:
		t.row("  no claims found")
	}
	var last held
	for _, item := range r.Items {
		newManager := item.Manager != last.Manager
		newScope := newManager || item.Scope != last.Scope
		if newManager {
			t.row("  manager " + object.Quote(item.Manager))
		}
		if newScope {
			t.row("    " + heading("scope", item.Scope, "outside a Set"))
		}
		if newScope || item.Object.Namespace != last.Object.Namespace {
			t.row("      " + heading("namespace", item.Object.Namespace, "cluster-scoped"))
		}
		last = item
		item.Object.Namespace = ""
		t.row(fmt.Sprintf("        %s (%s)", item.Object, item.modeText()))
	}
}

func heading(label, value, ifEmpty string) string {
	if value == "" {
		return ifEmpty
	}
	return label + " " + object.Quote(value)
}
