package ensure

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// The writer's requests. Each keeps writer.stored and the memory of own writes true.

func (w *writer) read(ctx context.Context) error {
	lead := w.lead
	w.source = unknown
	live, err := w.getLive(ctx, lead.opts, lead.kind, lead.key)
	if err != nil {
		return err
	}
	w.stored, w.source = live, confirmed
	if !w.dry && !lead.opts.isUncached(lead.kind) {
		w.memory.Read(w.key, versionOf(live))
	}
	return nil
}

func (w *writer) create(ctx context.Context, next client.Object) error {
	reply := object.Copy(next)
	return w.send(nil, next, reply, func() error { return w.client.Create(ctx, reply, w.options(w.dry)) })
}

func (w *writer) patch(ctx context.Context, patch client.Patch, next client.Object) error {
	reply := w.lead.kind.blank(w.lead.key)
	return w.send(w.stored, next, reply, func() error { return w.client.Patch(ctx, reply, patch, w.options(w.dry)) })
}

// delete removes exactly the given version, never whatever has its name by now.
func (w *writer) delete(ctx context.Context, live client.Object) error {
	uid, version := live.GetUID(), live.GetResourceVersion()
	only := client.Preconditions{ResourceVersion: &version}
	if uid != "" {
		only.UID = &uid
	}
	err := w.send(live, nil, nil, func() error {
		return w.client.Delete(ctx, w.lead.kind.blank(w.lead.key), only, w.options(w.dry))
	})
	if err == nil && (w.dry || len(live.GetFinalizers()) > 0 || w.lead.kind.form != builtIn) {
		w.source = unknown // it may linger
	}
	return err
}

// send makes a request that turns base into next, and decodes its answer into reply. Nil stands for no object.
func (w *writer) send(base, next, reply client.Object, request func() error) error {
	if w.dry {
		return redact(request(), base, next)
	}
	w.source = unknown
	w.memory.Sending(w.key, versionOf(base))
	answered := false
	defer func() {
		if !answered {
			w.memory.Lost(w.key, versionOf(base))
		}
	}()
	err := request()
	switch answered = err == nil || isRefusal(err); {
	case err == nil:
		w.memory.Stored(w.key, versionOf(reply))
		w.stored, w.source = reply, confirmed
	case answered:
		w.memory.Idle(w.key)
	}
	return redact(err, base, next)
}

func (w *writer) options(dry bool) writeOptions {
	return writeOptions{manager: client.FieldOwner(w.manager), dry: dry, pastCache: dry || w.lead.opts.isUncached(w.lead.kind)}
}

// writeOptions is the options of every write.
type writeOptions struct {
	manager        client.FieldOwner
	dry, pastCache bool
}

func (o writeOptions) ApplyToCreate(to *client.CreateOptions) {
	o.manager.ApplyToCreate(to)
	applyWriteOptions(o, to, client.DryRunAll.ApplyToCreate)
}

func (o writeOptions) ApplyToPatch(to *client.PatchOptions) {
	o.manager.ApplyToPatch(to)
	applyWriteOptions(o, to, client.DryRunAll.ApplyToPatch)
}

func (o writeOptions) ApplyToDelete(to *client.DeleteOptions) {
	// Some kinds, such as Job, would orphan their dependents by default.
	client.PropagationPolicy(metav1.DeletePropagationBackground).ApplyToDelete(to)
	applyWriteOptions(o, to, client.DryRunAll.ApplyToDelete)
}

func applyWriteOptions[Options any](o writeOptions, to *Options, dryRun func(*Options)) {
	if o.dry {
		dryRun(to)
	}
	if o.pastCache {
		disableReadYourWrites(to)
	}
}
