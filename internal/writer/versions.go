package writer

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/managed"
)

// A patch of a custom resource silently wipes its managedFields if the server cannot convert it to the version of each entry.
// No applied field could then be removed any more. So where there are other versions, a dry run comes first.

// mayHideVersions reports whether the batch patches an applied custom resource, whose managedFields the cache has stripped.
func (b *batch) mayHideVersions() bool {
	if !b.entries[0].queued.job.Kind.IsCustom() || len(b.base.GetManagedFields()) > 0 {
		return false
	}
	for key := range b.base.GetAnnotations() {
		if strings.HasPrefix(key, claim.AppliedPrefix) {
			return true
		}
	}
	return false
}

// relabelFor gives all entries of managedFields the job's version, if the patch of b would wipe them otherwise.
func (w *worker) relabelFor(ctx context.Context, b *batch) (relabelled bool, err error) {
	k := w.first.job.Kind
	if b.patch == nil || w.dryRun || !k.IsCustom() {
		return false, nil
	}
	version := k.GVK.GroupVersion().String()
	if !managed.HasOtherVersions(b.base, version) {
		return false, nil
	}
	reply, err := w.client.Patch(ctx, b.patch, w.options(true))
	if err != nil || len(reply.GetManagedFields()) > 0 {
		return false, w.unmaskRace(ctx, err, b.base, w.source == fromCache)
	}

	// Only an apply says why. If a conversion webhook is down, the entries are right, and the patch can wait.
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(k.GVK)
	empty.SetNamespace(w.key.Object.Namespace)
	empty.SetName(w.key.Object.Name)
	_, err = w.client.Apply(ctx, k, empty, b.base, w.options(true))
	if errs.IsTransient(err) && !errs.BlamesOtherVersion(err) {
		return false, err
	}
	err = w.patch(ctx, kube.ManagedFieldsPatch(k, b.base, managed.Relabel(b.base, version)))
	return err == nil, w.unmaskRace(ctx, err, b.base, false)
}
