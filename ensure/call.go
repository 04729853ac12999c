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

func (e *Ensurer) prepare(c *call, obj client.Object) (err error) {
	if c.opts.err != nil {
		c.name(obj)
		return c.opts.err
	}
	if err := e.cluster.identify(c, obj); err != nil {
		return err
	}
	if c.opts.owner != nil {
		if c.holder, err = e.cluster.holderOf(c.opts.owner); err != nil {
			return err
		}
	}
	return e.cluster.resolve(c, obj)
}

// name notes as much of obj as can be said without a client, for the error of a call that gets no further.
func (c *call) name(obj client.Object) {
	var isNil bool
	if c.kind, isNil = builtInOf(obj); !isNil {
		c.key = client.ObjectKeyFromObject(obj)
	}
}

// identify finds out which object the call is about.
func (cl *cluster) identify(c *call, obj client.Object) (err error) {
	if c.kind, err = cl.kindOf(obj, c.intent == ensuring && c.opts.flags.has(metadataOnly)); err != nil {
		c.name(obj)
		return err
	}
	if c.key.Name = obj.GetName(); c.kind.namespaced {
		c.key.Namespace = obj.GetNamespace()
	}
	switch {
	case obj.GetGenerateName() != "" && (c.key.Name == "" || !isLiveCopy(obj)):
		return fail(ErrInvalid, "it has generateName, so no later call could find it again: set metadata.name instead")
	case c.key.Name == "":
		return fail(ErrInvalid, "it has no name: set metadata.name")
	case c.kind.namespaced && c.key.Namespace == "":
		return fail(ErrInvalid, "it has no namespace: set metadata.namespace")
	}
	return nil
}

// resolve settles the options of an identified call, and takes its desired object.
func (cl *cluster) resolve(c *call, obj client.Object) (err error) {
	if c.recordKey = cl.recordKey; c.holder != nil {
		c.recordKey = c.holder.recordKey
	}
	if c.intent == ensuring {
		if c.desired, err = c.kind.normalise(obj); err != nil {
			return err
		}
		for _, m := range c.opts.mergers {
			if m.accepts(c.desired) {
				c.merger = m
			}
		}
	}
	applies := c.applicable()
	if misplaced := c.opts.given &^ applies; misplaced != 0 {
		return misplaced.misplaced()
	}
	c.on = c.opts.flags & applies
	if c.on.has(shared) && c.on.has(exact) {
		// The one given to this call wins over a default Exact, but an owner must never silently stop sharing.
		if !c.opts.given.has(shared) || c.opts.given.has(exact) {
			return exact.misplaced()
		}
		c.on &^= exact
	}
	if c.holder != nil && c.holder.inSet || c.on.has(shared) {
		c.on |= pruneStale
	}
	if c.on.has(anchor) {
		if c.anchor, err = c.opts.anchorReference(); err != nil {
			return err
		}
	}
	if c.intent == unbinding {
		return c.checkUnbinding()
	}
	if c.intent == ensuring && c.kind.form != builtIn && !c.on.has(mergeWith|metadataOnly) {
		return fail(ErrInvalid, "there are no rules to merge a %T of this kind: use %s or EnsureMetadata", c.desired, mergeWith)
	}
	return nil
}

func (c *call) applicable() flag {
	applies := dryRun | ownedBy
	if c.holder != nil {
		applies |= anchor | shared | whenForeign | withoutFinalizer
	}
	if c.intent != ensuring {
		return applies
	}
	applies |= pruneStale | withoutLabels | withoutAnnotations | updateOnly | metadataOnly
	if !c.opts.flags.has(metadataOnly) && (c.kind.form == builtIn || c.merger != nil) {
		applies |= c.kind.takes
	}
	return applies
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
