package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/ownership"
)

// ownersReport is who holds one object.
type ownersReport struct {
	Object   ref            `json:"object"`
	Holders  []holder       `json:"holders"`
	Subjects []boundSubject `json:"subjects,omitempty"`
}

// holder is the claim and the record of one manager and owner.
type holder struct {
	ID     string          `json:"id"`
	Claim  ownership.State `json:"claim,omitempty"`
	Record ownership.State `json:"record,omitempty"`
	Owner  *owner          `json:"owner,omitempty"`
	terms
}

func (h holder) name() string {
	switch {
	case h.Owner != nil:
		return h.Owner.ref.String()
	case h.Manager != "":
		return "no owner"
	}
	return "id " + h.ID
}

type boundSubject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// AddedBy has the IDs of the holders whose records list the subject.
	AddedBy []string `json:"addedBy"`
}

func owners(ctx context.Context, c *cluster, opts *options) (report, error) {
	k, err := c.resolveKind(opts.kind)
	if err != nil {
		return nil, err
	}
	r := &ownersReport{Object: refIn(k, c.namespace, opts.name), Holders: []holder{}}
	var obj client.Object = metadataOf(k.GVK)
	if k.IsBinding() {
		obj = k.New()
	}
	if err := c.client.Get(ctx, r.Object.key(), obj); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w: check the name, -n and your permissions", r.Object, err)
	}
	stored := ownership.Inspect(obj)
	for _, h := range stored {
		r.Holders = append(r.Holders, c.describeHolder(ctx, h, obj))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	slices.SortStableFunc(r.Holders, func(a, b holder) int {
		return cmp.Or(strings.Compare(a.Manager, b.Manager), strings.Compare(a.name(), b.name()))
	})
	if k.IsBinding() {
		r.Subjects = attribute(k.Read(obj).Subjects, subject.In(obj.GetNamespace()), stored)
	}
	return r, nil
}

func (c *cluster) describeHolder(ctx context.Context, h ownership.Holder, obj client.Object) holder {
	described := holder{ID: h.ID, Claim: h.ClaimState, Record: h.RecordState}
	if h.ClaimState == ownership.Valid || h.ClaimState == ownership.Void {
		found := c.lookUp(ctx, ownerOf(h.Claim))
		described.Owner, described.terms = &found, termsOf(h)
		return described
	}
	// A call without an owner leaves only a record, under a hash of its manager. That name is also its field manager.
	for _, entry := range obj.GetManagedFields() {
		if claim.ID(entry.Manager, claim.Owner{}) == h.ID {
			described.Manager = entry.Manager
		}
	}
	return described
}

// attribute returns each subject once, however often and in whichever spelling it is bound.
func attribute(subjects []rbacv1.Subject, in subject.In, holders []ownership.Holder) []boundSubject {
	addedBy := map[ownership.Entry][]string{}
	for _, h := range holders {
		for entry := range sets.New(h.Entries...) {
			addedBy[entry] = append(addedBy[entry], h.ID)
		}
	}
	ids := sets.New[subject.ID]()
	for _, s := range subjects {
		ids.Insert(in.ID(s))
	}
	var bound []boundSubject
	for id := range ids {
		recorded := append([]string{}, addedBy[ownership.Entry{Field: "subject", Key: id.String()}]...)
		bound = append(bound, boundSubject{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, AddedBy: recorded})
	}
	slices.SortFunc(bound, func(a, b boundSubject) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return bound
}

func (r *ownersReport) writeText(t *text) {
	t.row(r.Object.String())
	t.row()
	if len(r.Holders) == 0 {
		t.row("It has no claim and no record.")
	} else {
		t.row("HOLDER", "MANAGER", "SCOPE", "MODE", "CLAIM", "RECORD", "OWNER STATE")
	}
	names := map[string]string{}
	for _, h := range r.Holders {
		name, ownerState := h.name(), ""
		if h.Owner != nil {
			ownerState = h.Owner.stateText()
		}
		t.row(name, object.Quote(h.Manager), object.Quote(h.Scope), h.modeText(), string(h.Claim), string(h.Record), ownerState)
		if h.Manager != "" {
			name += " (" + object.Quote(h.Manager) + ")"
		}
		names[h.ID] = name
	}
	if len(r.Subjects) > 0 {
		t.row()
		t.row("SUBJECT", "ADDED BY")
	}
	for _, s := range r.Subjects {
		var adders []string
		for _, id := range s.AddedBy {
			adders = append(adders, names[id])
		}
		slices.Sort(adders)
		t.row(object.Name(s.Kind, client.ObjectKey{Namespace: s.Namespace, Name: s.Name}), cmp.Or(strings.Join(adders, ", "), "not recorded"))
	}
}
