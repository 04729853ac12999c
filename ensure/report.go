package ensure

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
)

// report tells the log, the event recorder and the observers of a call's result.
func (c *call) report(ctx context.Context, result *Result) {
	if result.Operation != Unchanged {
		if result.Changed() {
			log.FromContext(ctx).V(1).Info(result.String())
		}
		if c.opts.recorder != nil && !result.DryRun && (result.Changed() || result.Operation == Failed) {
			c.recordEvent(*result)
		}
	}
	if len(c.opts.observers) > 0 {
		result.Stats.Duration = c.took
		for _, observe := range c.opts.observers {
			observe(ctx, *result)
		}
	}
}

func (c *call) recordEvent(result Result) {
	const longestNote = 1024 // the server refuses more
	note := result.String()
	if len(note) > longestNote {
		note = strings.ToValidUTF8(note[:longestNote-len("...")], "") + "..."
	}
	regarding, related := c.eventObjects(result, note)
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
	if c.intent != ensuring {
		action = "Remove"
	}
	c.opts.recorder.Eventf(regarding, related, eventType, strings.ToUpper(operation[:1])+operation[1:], action, "%s", note)
}

// eventObjects returns what an event is about. The recorder gets the object's identity alone, never its content.
func (c *call) eventObjects(result Result, note string) (regarding, related runtime.Object) {
	// The recorder folds events whose references are equal into one, whatever their notes say. A write moves the
	// resourceVersion, but a failure does not, so a hash of the note is appended: only the same failure folds.
	var version string
	if result.stored != nil {
		version = result.stored.GetResourceVersion()
	}
	if result.Operation == Failed {
		version += "+" + claim.Hash(note)
	}
	if c.kind == nil || c.key.Name == "" {
		if c.opts.owner == nil {
			return nil, nil
		}
		return c.opts.owner, &corev1.ObjectReference{ResourceVersion: version}
	}
	stub := c.kind.Blank(c.key)
	stub.GetObjectKind().SetGroupVersionKind(c.kind.GVK)
	stub.SetResourceVersion(version)
	if result.stored != nil {
		stub.SetUID(result.stored.GetUID())
	}
	if c.opts.owner != nil {
		return c.opts.owner, stub
	}
	return stub, nil
}
