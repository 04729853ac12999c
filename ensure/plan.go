package ensure

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// step is what has to happen to an object.
type step uint8

const (
	stay  step = iota
	store      // create or patch
	remove
	replace
)

// verdict is a call's answer to one state of its object.
type verdict struct {
	step step
	next client.Object // for store and replace
	// custom lists the top-level fields of next that a MergeWith function changed.
	custom []string
	// err says why the call fails or, with skip, stands back. It may do so after a store.
	err  error
	skip bool
}

// plan decides what the call does to live, which is nil if there is no such object. It makes no request, and does not
// change live. The first look at the cache and the writer both use it, so they cannot disagree.
func (c *call) plan(live client.Object) (v verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			v = verdict{err: fail(nil, "a function given to the call panicked, and nothing was written: %v", cause)}
		}
	}()
	switch c.intent {
	case ensuring:
		return c.planEnsure(live)
	case releasing:
		return c.planRelease(live)
	case unbinding:
		return c.planUnbinding(live)
	}
	return c.planFinalizer(live)
}

// storing is the verdict that gives live the fields f, if they changed.
func (c *call) storing(live client.Object, f *fields.Fields, changed bool) verdict {
	if !changed {
		return verdict{}
	}
	return verdict{step: store, next: c.kind.with(live, *f)}
}
