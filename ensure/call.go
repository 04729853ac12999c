package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/ownwrites"
)

// intent is what a call is after.
type intent uint8

const (
	ensuring  intent = iota
	releasing        // the owner's claim or, without an owner, the object
	unbinding        // some subjects
	addingFinalizer
	removingFinalizer
)

// call is one request of a user about one object, with its options resolved.
type call struct {
	intent intent
	opts   *settings
	on     flag // the options that are set, and apply
	kind   *kind
	key    client.ObjectKey
	holder *holder // nil without an owner
	// recordKey is the annotation of this manager's and owner's record.
	recordKey string
	// seen is the object as a list showed it, which saves the first read.
	seen client.Object

	desired client.Object
	merger  merger
	anchor  *metav1.OwnerReference
	// withheld says why a binding must gain nothing.
	withheld *verdict

	subjects []rbacv1.Subject
	unwanted func(rbacv1.Subject) bool

	// pinned makes a release fail unless the object is still this one.
	pinned client.Object
}

// do is the way of every public call on one object.
func (e *Ensurer) do(ctx context.Context, c *call, obj client.Object) (result Result, _ error) {
	start := c.opts.now()
	if err := e.prepare(c, obj); err != nil {
		result = c.result(verdict{err: err}, nil)
	} else {
		result = e.cluster.run(ctx, c)
	}
	c.report(ctx, &result, start)
	return result, result.failure()
}

// now is the time if somebody will want it: reading the clock twice is a tenth of a call that changes nothing.
func (s *settings) now() (now time.Time) {
	if len(s.observers) > 0 {
		now = time.Now()
	}
	return now
}

// run answers from the cache where it can, and otherwise hands the call to the object's writer.
func (cl *cluster) run(ctx context.Context, c *call) Result {
	seen, trusted, err := cl.look(ctx, c)
	var v verdict
	if trusted {
		v = c.plan(seen)
		// Only a create can rely on a cached NotFound, since the server checks it. The cache may be filtered.
		trusted = seen != nil || v.step == store
	}
	settled := trusted && v.step == stay
	if settled && v.err == nil {
		return c.unchanged(seen)
	}
	if err := cmp.Or(c.validate(), err, ctx.Err()); err != nil {
		return c.result(verdict{err: err}, nil)
	}
	if settled {
		return c.result(v, seen)
	}
	return cl.submit(ctx, *c, seen, trusted)
}

// validate runs only once the cache has not settled the call: what is stored has passed the server's checks.
func (c *call) validate() error {
	if faults := c.kind.checkName(c.key.Name); len(faults) > 0 {
		return fail(ErrInvalid, "its name is invalid (%s): rename it", strings.Join(faults, "; "))
	}
	if faults := validation.IsDNS1123Label(c.key.Namespace); c.key.Namespace != "" && len(faults) > 0 {
		return fail(ErrInvalid, "its namespace is invalid (%s): correct it", strings.Join(faults, "; "))
	}
	if c.intent != ensuring {
		return nil
	}
	desired := c.desiredFields()
	if err := cmp.Or(desired.CheckRules(), desired.Validate()); err != nil {
		return fail(ErrInvalid, "%w", err)
	}
	return checkSize(&desired)
}

func checkSize(f *fields.Fields) error {
	if err := f.CheckSize(); err != nil {
		return fail(ErrTooLarge, "%w", err)
	}
	return nil
}

// detach makes the call independent of its caller's memory, since a cancelled caller returns before the writer is done.
func (c *call) detach() {
	if c.desired != nil {
		c.desired = object.Copy(c.desired)
	}
	c.subjects = slices.Clone(c.subjects)
}

func (c *call) memoryKey() ownwrites.Key {
	return c.kind.keyOf(c.key)
}

func (c *call) unchanged(stored client.Object) Result {
	var kind string
	if c.kind != nil {
		kind = c.kind.gvk.Kind
	}
	return Result{Operation: Unchanged, Kind: kind, Key: c.key, DryRun: c.opts.flags.has(dryRun), stored: stored}
}

// result is the Result of a call that wrote nothing, and left stored. The writer adds what it wrote.
func (c *call) result(v verdict, stored client.Object) Result {
	r := c.unchanged(stored)
	if v.err == nil {
		return r
	}
	if c.kind != nil {
		v.err = explain(c.kind, v.err)
	}
	r.Operation, r.Err = Failed, about(r.Kind, r.Key, v.err)
	if v.skip || c.intent == ensuring && c.holder != nil && c.holder.inSet && errors.Is(v.err, ErrTerminating) {
		r.Operation = Skipped
	}
	return r
}
