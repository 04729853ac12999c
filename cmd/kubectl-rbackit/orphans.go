package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// orphansReport is what no operator may come back for.
type orphansReport struct {
	Items    []finding  `json:"items"`
	Unlisted []unlisted `json:"unlisted,omitempty"`

	// namespace is the one that was looked through, or "" for all.
	namespace string
}

// problem is one of the constants, or the ownership.State of a claim that is not valid.
type problem string

const (
	ownerGone    problem = "OwnerGone"
	ownerUnknown problem = "OwnerUnknown"
	waiting      problem = "Waiting"
)

// finding is a claim, or a finalizer that its object waits for.
type finding struct {
	Problem problem `json:"problem"`
	Object  ref     `json:"object"`
	// Key is the claim's annotation, or the finalizer.
	Key     string `json:"key"`
	Manager string `json:"manager,omitempty"`
	Owner   *owner `json:"owner,omitempty"`
}

// orphanFinder collects the findings of one scan.
type orphanFinder struct {
	cluster *cluster
	found   []finding
	// owners has each owner that was looked up: nil if it exists, since nothing is printed about it then.
	owners map[ref]*owner
	// managers has the names that were met, by their finalizer, which is a hash.
	managers map[string]string
}

func orphans(ctx context.Context, c *cluster, opts *options) (report, error) {
	// It has no selector: an owner that waits has no label, and may have no claims left that name it.
	q := query{namespace: c.namespace}
	if opts.allNamespaces {
		q.namespace = ""
	}
	f := orphanFinder{cluster: c, found: []finding{}, owners: map[ref]*owner{}, managers: map[string]string{}}
	gaps, err := c.scan(ctx, q, func(k *kinds.Kind, obj client.Object) {
		f.checkClaims(ctx, refOf(k, obj), obj)
		f.checkFinalizers(refOf(k, obj), obj)
	})
	if err != nil {
		return nil, err
	}
	for i := range f.found {
		if item := &f.found[i]; item.Problem == waiting {
			item.Manager = f.managers[item.Key]
		}
	}
	slices.SortFunc(f.found, func(a, b finding) int { return cmp.Or(a.Object.compare(b.Object), strings.Compare(a.Key, b.Key)) })
	err = incomplete(gaps)
	if err == nil && slices.ContainsFunc(f.found, func(item finding) bool { return item.Problem == ownerUnknown }) {
		err = errors.New("it could not be told whether some owners exist: the output says why")
	}
	return &orphansReport{Items: f.found, Unlisted: gaps, namespace: q.namespace}, err
}

func (f *orphanFinder) checkClaims(ctx context.Context, r ref, obj client.Object) {
	for _, h := range ownership.Inspect(obj) {
		item := finding{Problem: problem(h.ClaimState), Object: r, Key: claim.Prefix + h.ID, Manager: h.Claim.Manager}
		switch h.ClaimState {
		case "": // a record alone
			continue
		case ownership.Void:
			if metav1.GetControllerOfNoCopy(obj) != nil {
				continue // as a ReplicaSet, which gets the annotations of its Deployment
			}
		case ownership.Valid:
			f.noteManager(h.Claim.Manager)
			if item.Owner = f.missingOwner(ctx, ownerOf(h.Claim)); item.Owner == nil {
				continue
			}
			item.Problem = ownerUnknown
			if item.Owner.State == gone {
				item.Problem = ownerGone
			}
		}
		f.found = append(f.found, item)
	}
}

// missingOwner returns nil for an owner that exists. It asks for each once.
func (f *orphanFinder) missingOwner(ctx context.Context, r ref) *owner {
	missing, asked := f.owners[r]
	if !asked {
		if found := f.cluster.lookUp(ctx, r); found.State == gone || found.State == unknown {
			missing = &found
		}
		f.owners[r] = missing
	}
	return missing
}

func (f *orphanFinder) checkFinalizers(r ref, obj client.Object) {
	if obj.GetDeletionTimestamp() == nil {
		return
	}
	for _, finalizer := range obj.GetFinalizers() {
		if strings.HasPrefix(finalizer, finalizerPrefix) {
			f.found = append(f.found, finding{Problem: waiting, Object: r, Key: finalizer})
		}
	}
	// The operator added its finalizer under its own name, so this finds it even when no claim is left.
	for _, entry := range obj.GetManagedFields() {
		f.noteManager(entry.Manager)
	}
}

func (f *orphanFinder) noteManager(name string) { f.managers[finalizerOf(name)] = name }

func (r *orphansReport) writeText(t *text) {
	switch {
	case len(r.Items) > 0:
		t.row("PROBLEM", "OBJECT", "MANAGER", "DETAIL")
	case len(r.Unlisted) > 0:
		t.row("No orphans found among the kinds that could be listed.")
	case r.namespace == "":
		t.row("No orphans found.")
	default:
		t.row("No orphans found in namespace " + r.namespace + ". -A looks everywhere.")
	}
	for _, item := range r.Items {
		detail := "annotation " + item.Key
		switch item.Problem {
		case waiting:
			detail = "finalizer " + item.Key
		case ownerGone:
			detail = "owner " + item.Owner.ref.String()
		case ownerUnknown:
			detail = "owner " + item.Owner.ref.String() + ": " + item.Owner.Reason
		}
		t.row(string(item.Problem), item.Object.String(), object.Quote(item.Manager), detail)
	}
}
