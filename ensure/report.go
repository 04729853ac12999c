package ensure

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/internal/writer"
)

// reporter tells the log, the event recorder and the observers of results.
type reporter struct {
	observers []func(context.Context, Result)
	// recorder may be nil.
	recorder events.EventRecorder
}

// Report implements syncer.Reporter.
func (r reporter) Report(ctx context.Context, c *syncer.Call) {
	isAtRest := c.Outcome.Err == nil && c.Outcome.Effect == writer.Unchanged
	if !isAtRest || len(r.observers) > 0 {
		result := resultOf(c)
		r.report(ctx, c, &result)
	}
}

func (r *reporter) report(ctx context.Context, c *syncer.Call, result *Result) {
	if result.Operation != Unchanged {
		if result.Changed() {
			log.FromContext(ctx).V(1).Info(result.String())
		}
		isNews := result.Changed() || result.Operation == Failed
		if r.recorder != nil && !result.DryRun && isNews {
			r.recordEvent(c, *result)
		}
	}
	for _, observe := range r.observers {
		observe(ctx, *result)
	}
}

func (r *reporter) recordEvent(c *syncer.Call, result Result) {
	const longestNote = 1024 // the server refuses more
	note := result.String()
	if len(note) > longestNote {
		note = strings.ToValidUTF8(note[:longestNote-len("...")], "") + "..."
	}
	regarding, related := eventObjects(c, result, note)
	if regarding == nil {
		return
	}
	eventType, action := corev1.EventTypeNormal, "Ensure"
	operation := result.Operation.String()
	switch result.Operation {
	case Failed:
		eventType = corev1.EventTypeWarning
	case Skipped:
		operation = Patched.String() // it wrote all the same
	}
	if c.Intent.Removes() {
		action = "Remove"
	}
	r.recorder.Eventf(regarding, related, eventType, strings.ToUpper(operation[:1])+operation[1:], action, "%s", note)
}

// eventObjects returns what an event is about. The recorder gets the object's identity alone, never its content.
func eventObjects(c *syncer.Call, result Result, note string) (regarding, related runtime.Object) {
	// The recorder folds events whose references are equal into one, whatever their notes say. A write moves the
	// resourceVersion, but a failure does not, so a hash of the note is appended: only the same failure folds.
	var version string
	if result.stored != nil {
		version = result.stored.GetResourceVersion()
	}
	if result.Operation == Failed {
		version += "+" + claim.Hash(note)
	}
	if c.Kind == nil || c.Key.Name == "" {
		if c.Options.Owner == nil {
			return nil, nil
		}
		return c.Options.Owner, &corev1.ObjectReference{ResourceVersion: version}
	}
	stub := c.Kind.Blank(c.Key)
	stub.GetObjectKind().SetGroupVersionKind(c.Kind.GVK)
	stub.SetResourceVersion(version)
	if result.stored != nil {
		stub.SetUID(result.stored.GetUID())
	}
	if c.Options.Owner != nil {
		return c.Options.Owner, stub
	}
	return stub, nil
}
