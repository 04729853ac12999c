package ensure

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// report tells the log, the event recorder and the observers of a call's result.
func (c *call) report(ctx context.Context, result *Result, start time.Time) {
	if result.Operation != Unchanged {
		if result.Changed() {
			log.FromContext(ctx).V(1).Info(result.String())
		}
		if c.opts.recorder != nil && !result.DryRun && (result.Changed() || result.Operation == Failed) {
			c.recordEvent(*result)
		}
	}
	if len(c.opts.observers) > 0 {
		result.Stats.Duration = time.Since(start)
		for _, observe := range c.opts.observers {
			observe(ctx, *result)
		}
	}
}

func (c *call) recordEvent(result Result) {
	// The recorder gets the object's identity alone, never its content.
	var regarding, related runtime.Object
	if c.kind != nil && c.key.Name != "" {
		stub := c.kind.Blank(c.key)
		stub.GetObjectKind().SetGroupVersionKind(c.kind.GVK)
		if result.stored != nil {
			stub.SetUID(result.stored.GetUID())
			// The recorder folds events whose references are equal into one, whatever their notes say.
			stub.SetResourceVersion(result.stored.GetResourceVersion())
		}
		regarding = stub
	}
	if c.opts.owner != nil {
		regarding, related = c.opts.owner, regarding
	}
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
	const longestNote = 1024 // the server refuses more
	note := result.String()
	if len(note) > longestNote {
		note = strings.ToValidUTF8(note[:longestNote-len("...")], "") + "..."
	}
	c.opts.recorder.Eventf(regarding, related, eventType, strings.ToUpper(operation[:1])+operation[1:], action, "%s", note)
}
