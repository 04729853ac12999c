package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// WriteOptions is what differs between writes.
type WriteOptions struct {
	DryRun bool
	// Uncached says that the cache will not see the write, or that no informer may be started for the kind.
	Uncached bool
	// Partial is set if the caller's copy of the object may lack values, as metadata or a cache's copy does. It says how to read
	// them, for masking an error.
	Partial *Reads
}

// Create stores obj, which it does not change, and returns the server's reply. The values of an object that it is to
// replace are kept out of the error too.
func (c *Client) Create(ctx context.Context, k *kinds.Kind, obj client.Object, opts WriteOptions, replaces ...client.Object) (client.Object, error) {
	reply := object.Copy(obj)
	err := c.client.Create(ctx, reply, c.writeOption(opts))
	if err != nil {
		return nil, explainUnserved(k, redact(err, append(replaces, obj)...))
	}
	return reply, nil
}

// explainUnserved is for the error of a create or an apply. A mapper does not forget a CRD that has gone, so that shows as a 404.
func explainUnserved(k *kinds.Kind, err error) error {
	hasGone := k.IsCustom() && isUnserved(k, err) && !errs.IsDenial(err)
	if meta.IsNoMatchError(err) || hasGone {
		return errs.Errorf(errs.ErrUnserved, "the cluster does not serve its kind (%w): install the CRD, or use a version that it serves", err)
	}
	return err
}

// Patch turns one version of an object into the next. The server refuses it for any other version.
type Patch struct {
	kind          *kinds.Kind
	before, after client.Object
	body          client.Patch
	// NeedsLive says that the patch was made from a cache's copy, and could wipe what that copy lacks.
	NeedsLive bool
}

// JSONPatch returns the patch of the managed fields, or nil if they are alike. cached says that before is a cache's copy.
func JSONPatch(k *kinds.Kind, before, after client.Object, cached bool) *Patch {
	from, to := k.Read(before), k.Read(after)
	text, needsLive := fields.Patch(&from, &to, before.GetResourceVersion(), cached)
	if text == nil {
		return nil
	}
	return &Patch{kind: k, before: before, after: after, body: client.RawPatch(types.JSONPatchType, text), NeedsLive: needsLive}
}

// MergePatch returns the patch of all fields, or nil if they are alike.
func MergePatch(k *kinds.Kind, before, after client.Object) *Patch {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	from := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	return &Patch{kind: k, before: before, after: after, body: mergePatch{from: from, to: after}}
}

// mergePatch ignores the object that the client passes, so that the reply can be decoded into a blank one.
type mergePatch struct {
	from client.Patch
	to   client.Object
}

func (p mergePatch) Type() types.PatchType              { return p.from.Type() }
func (p mergePatch) Data(client.Object) ([]byte, error) { return p.from.Data(p.to) }

// Patch sends patch, and returns the server's reply.
func (c *Client) Patch(ctx context.Context, patch *Patch, opts WriteOptions) (client.Object, error) {
	reply := patch.kind.Blank(client.ObjectKeyFromObject(patch.before))
	if err := c.client.Patch(ctx, reply, patch.body, c.writeOption(opts)); err != nil {
		return nil, c.redactStored(ctx, err, patch.kind, opts, patch.before, patch.after)
	}
	return reply, nil
}

// Delete removes exactly the given version of an object, never whatever has its name by now.
func (c *Client) Delete(ctx context.Context, k *kinds.Kind, live client.Object, opts WriteOptions) error {
	uid, version := live.GetUID(), live.GetResourceVersion()
	preconditions := client.Preconditions{ResourceVersion: &version}
	if uid != "" {
		preconditions.UID = &uid
	}
	err := c.client.Delete(ctx, k.Blank(client.ObjectKeyFromObject(live)), preconditions, c.writeOption(opts))
	return c.redactStored(ctx, err, k, opts, live)
}

func (c *Client) writeOption(opts WriteOptions) writeOption {
	return writeOption{manager: client.FieldOwner(c.manager), dryRun: opts.DryRun, skipReadYourWrites: opts.DryRun || opts.Uncached}
}

// writeOption is the one client option of every write.
type writeOption struct {
	manager                    client.FieldOwner
	dryRun, skipReadYourWrites bool
}

func (o writeOption) ApplyToCreate(to *client.CreateOptions) {
	o.manager.ApplyToCreate(to)
	applyWriteOption(o, to, client.DryRunAll.ApplyToCreate)
}

func (o writeOption) ApplyToPatch(to *client.PatchOptions) {
	o.manager.ApplyToPatch(to)
	applyWriteOption(o, to, client.DryRunAll.ApplyToPatch)
}

func (o writeOption) ApplyToDelete(to *client.DeleteOptions) {
	// Some kinds, such as Job, would orphan their dependents by default.
	client.PropagationPolicy(metav1.DeletePropagationBackground).ApplyToDelete(to)
	applyWriteOption(o, to, client.DryRunAll.ApplyToDelete)
}

func applyWriteOption[Options any](o writeOption, to *Options, setDryRun func(*Options)) {
	if o.dryRun {
		setDryRun(to)
	}
	if o.skipReadYourWrites {
		disableReadYourWrites(to)
	}
}
