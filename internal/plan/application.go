package plan

import (
	"encoding/json"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// Application is what the writer needs to know about a Decision that sends a body.
type Application struct {
	Body *applied.Body
	// Drift lists the paths that others have changed since this very body was applied, as far as that is known.
	Drift []string
	// Metadata is the object's once all steps are done, but for the keys that the apply itself removes.
	Metadata fields.Metadata

	source, hashKey, manager string
}

// StateOf returns what is known of the server's reply to the body, or of the version to which it has refused that.
func (a *Application) StateOf(stored client.Object) *applied.State {
	doubtful := stored.GetAnnotations()[a.hashKey] != a.Body.Hash || len(a.Body.Drift(applied.EntryOf(stored, a.manager), stored)) > 0
	return a.Body.StateOf(stored, a.source, a.hashKey, doubtful)
}

// IsNew reports whether another body than this one was last applied to live.
func (a *Application) IsNew(live client.Object) bool {
	return live.GetAnnotations()[a.hashKey] != a.Body.Hash
}

// Restored returns the object to create in order to put a deleted one back. A create is no apply, so it lacks the hash:
// the next apply must take its fields over, or could never remove one.
func (a *Application) Restored(deleted client.Object) client.Object {
	restored := object.CopyForCreate(deleted)
	annotations, _ := fields.WithoutKeys(restored.GetAnnotations(), func(key string) bool { return key == a.hashKey })
	restored.SetAnnotations(annotations)
	return restored
}

// compare returns the State of live if that has the desired body, and otherwise the Application that would bring it.
func (r *Apply) compare(live client.Object, desired *fields.Fields) (*applied.State, *Application, error) {
	source, known := r.source(), r.Progress.Known
	if known.SameVersion(live) && known.Source == source {
		return known, nil, nil
	}
	a, err := r.application(desired, source)
	if err != nil {
		return nil, nil, err
	}
	entry := applied.EntryOf(live, r.Manager)
	if !a.IsNew(live) && entry.Exists() {
		if a.Drift = a.Body.Drift(entry, live); len(a.Drift) == 0 {
			return a.Body.StateOf(live, source, a.hashKey, false), nil, nil
		}
	}
	// Where managedFields are stripped or have misled before, an earlier answer holds for as long as the content does.
	if known.IsAbout(a.Body) && (known.SameVersion(live) || (!entry.Exists() || known.Doubtful()) && known.SameContent(live)) {
		return a.Body.StateOf(live, source, a.hashKey, known.Doubtful()), nil, nil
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
	return &Application{Body: body, source: source, hashKey: t.hashKey(), manager: r.Manager}, nil
}
