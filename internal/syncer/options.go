package syncer

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
	"github.com/rbackit/rbackit/retry"
)

// Options is what the options of a call come to, as far as they matter beyond its Request. Package ensure documents them.
// A value is not changed once a Call has it.
type Options struct {
	Scheme *runtime.Scheme
	Reads  kube.Reads
	// Retry is nil, and Concurrency is zero, for the default.
	Retry       *retry.Policy
	Concurrency int
	Reporter    Reporter
	// Confirm may be nil. It is asked about each plan of a release, after the policies.
	Confirm writer.Veto

	Owner, Anchor client.Object
	Foreign       plan.ForeignPolicy
	Trust         ownership.Policy
	// Policies may deny an object. ReachPolicies may say where an owner writes: all that were given but AtMost.
	Policies, ReachPolicies []access.Policy

	Manages, AdoptControlled []client.Object
	Adopt                    labels.Selector
	// Formers are the claims given to Succeeds, and FormerRecordKeys those of former managers' calls without an owner.
	Formers          []ownership.Claim
	FormerRecordKeys []string

	DryRun, WithoutFinalizer, MetadataOnly       bool
	PruneStale, Exact, Recreate, RestartOnChange bool
	Shared, Retain, Disposable                   bool
	// Timed has Outcome.Took measured: reading the clock twice is a tenth of a call that changes nothing.
	Timed bool
}

// Reporter is told of each Call of a Set or a clean-up that has ended, and has something to say.
type Reporter interface {
	Report(context.Context, *Call)
}

// Now returns the time if the call is timed, for Since.
func (o *Options) Now() (now time.Time) {
	if o.Timed {
		now = time.Now()
	}
	return now
}

// Since takes what Options.Now has returned.
func Since(start time.Time) time.Duration {
	if start.IsZero() {
		return 0
	}
	return time.Since(start)
}

// AnchorReference returns the ownerReference to the anchor, or nil if there is none.
func (o *Options) AnchorReference() (*metav1.OwnerReference, error) {
	if o.Anchor == nil {
		return nil, nil
	}
	gvk, err := object.Kind(o.Anchor, o.Scheme)
	if err != nil {
		return nil, errs.Errorf(errs.ErrInvalid, "ensure.Anchor: %w", err)
	}
	if o.Anchor.GetName() == "" {
		return nil, errs.Errorf(errs.ErrInvalid, "ensure.Anchor: the %s has no name: pass it as it was read from the cluster", gvk.Kind)
	}
	return &metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: o.Anchor.GetName(), UID: o.Anchor.GetUID()}, nil
}

// CheckRetain is for an object to which Retain applies. Neither option gives way to the other as a default: the object would be
// deleted by surprise, or silently be one owner's.
func (o *Options) CheckRetain() error {
	if o.Retain && (o.Shared || o.Foreign == plan.Contribute) {
		return errs.Errorf(errs.ErrInvalid,
			"ensure.Retain needs an object that the owner holds alone, so it excludes ensure.Shared and Contribute: give each to its own objects only")
	}
	return nil
}
