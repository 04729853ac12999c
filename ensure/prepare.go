package ensure

import (
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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
