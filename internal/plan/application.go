package plan

import (
	"encoding/json"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
)

// Application is what the writer needs to know about a Decision that sends a body.
type Application struct {
	Body *applied.Body
	// Drift lists the paths that others have changed since this very body was applied, as far as that is known.
	Drift []string
	// Metadata is the object's once all steps are done, but for the keys that the apply itself removes.
	Metadata fields.Metadata

	applier applied.Applier
}

// Removal is what the writer needs to know for RemoveConflictingFields.
type Removal struct {
	Patch []applied.Operation
	// Refusal is the answer to the body that Patch is to make acceptable.
	Refusal error
	// Untried is the body, unless the server has accepted that before.
	Untried client.Object
}

// StateOf returns what is known of the server's reply to the body, or of the version to which it has refused that.
func (a *Application) StateOf(stored client.Object) *applied.State {
	return a.Body.StateOf(stored, a.applier)
}

// IsNew reports whether another body than this one was last applied to live.
func (a *Application) IsNew(live client.Object) bool {
	return live.GetAnnotations()[a.applier.HashKey] != a.Body.Hash
}

// NeedsAnother reports whether the reply to the body shows that only a second apply will store all of it.
func (a *Application) NeedsAnother(reply client.Object) bool {
	return a.Body.LostEmptyMap(applied.EntryOf(reply, a.applier.Manager), reply)
}

// isUntouched reports whether this body was the last to be applied to live, and nobody has taken a field of it since.
func (a *Application) isUntouched(live client.Object) bool {
	return !a.IsNew(live) && len(a.Drift) > 0 && a.Body.IsOwnedWhole(applied.EntryOf(live, a.applier.Manager), live)
}

// compare returns the State of live if that has the desired body, and otherwise the Application that would bring it.
func (r *Apply) compare(live client.Object, desired *fields.Fields) (*applied.State, *Application, error) {
	source, known := r.source(), r.Progress.Known
	if known.IsFrom(source) && known.Holds(live) {
		return known, nil, nil
	}
	a, err := r.application(desired, source)
	if err != nil {
		return nil, nil, err
	}
	if known.IsAbout(a.Body) && known.Holds(live) {
		return a.StateOf(live), nil, nil
	}
	// An entry without the hash was made by a migration, and has fields that the apply has yet to remove.
	entry := applied.EntryOf(live, r.Manager)
	if !a.IsNew(live) && entry.HasKey(record.Entry{Field: record.Annotation, Key: a.applier.HashKey}) {
		if a.Drift = a.Body.Drift(entry, live); len(a.Drift) == 0 {
			return a.StateOf(live), nil, nil
		}
	}
	return nil, a, nil
}

// source is a hash of all that the body and its annotation are made from.
func (r *Apply) source() string {
	text, _ := json.Marshal(struct { // an object that cannot be marshalled has no body, and so no State to match
		Desired client.Object
		Prune   *Prune
	}{r.Desired, &r.Prune})
	return claim.Hash(r.Target.RecordKey, r.Target.Kind.GVK.Version, string(text))
}

func (r *Apply) application(desired *fields.Fields, source string) (*Application, error) {
	t := &r.Target
	body, err := applied.NewBody(t.Kind.GVK, t.Key, r.Desired, &desired.Metadata)
	if err != nil {
		return nil, errs.Errorf(errs.ErrInvalid, "it cannot be sent as JSON (%w): correct the object", err)
	}
	return &Application{Body: body, applier: applied.Applier{Manager: r.Manager, HashKey: t.hashKey(), Source: source}}, nil
}
