package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// pass ensures each object of the files once.
type pass struct {
	*stage
	dryRun bool

	results   map[identity]ensure.Result // so far, for the objects that need a Namespace or a CRD
	readiness map[kind]error             // a kind that is not ready is waited for only once
	unchecked int                        // the objects that a dry run could not show to the server
}

func newPass(s *stage, dryRun bool) *pass {
	return &pass{stage: s, dryRun: dryRun, results: map[identity]ensure.Result{}, readiness: map[kind]error{}}
}

// run prints what happens to each entry, and returns those that did not fail.
func (p *pass) run(ctx context.Context, title string, entries []entry) (passed []entry) {
	if len(entries) == 0 {
		return nil
	}
	p.say("%s:", title)
	var changed, requests int
	for _, e := range entries {
		if ctx.Err() != nil {
			return passed
		}
		result := p.ensure(ctx, e)
		sent := p.requests.Take()
		p.print(result, sent)
		p.results[identityOf(e.obj)] = result
		requests += len(sent)
		if result.Changed() {
			changed++
		}
		if result.Operation != ensure.Failed {
			passed = append(passed, e)
			p.storeForDryRun(ctx, e)
		}
	}
	p.say("%s: %s, %d with changes, %d failed, %s.",
		title, count(len(entries), "object"), changed, len(entries)-len(passed), count(requests, "request"))
	if p.unchecked > 0 {
		p.say("The server could not check %s. A dry run without --kubeconfig can, on a throwaway cluster.", count(p.unchecked, "object"))
	}
	return passed
}

func (p *pass) ensure(ctx context.Context, e entry) ensure.Result {
	unsent := func(operation ensure.Operation, why error) ensure.Result {
		return ensure.Result{Operation: operation, Kind: e.obj.GetKind(), Key: client.ObjectKeyFromObject(e.obj), Err: why, DryRun: p.dryRun}
	}
	if err := errors.Join(e.err, p.failedNeed(ctx, e)); err != nil {
		return unsent(ensure.Failed, err)
	}
	if operation, why := p.unstoredNeed(e); why != "" {
		p.unchecked++
		return unsent(operation, errors.New("not checked by the server, since "+why))
	}
	if err := p.awaitKind(ctx, e); err != nil {
		return unsent(ensure.Failed, err)
	}
	var opts []ensure.Option
	if p.dryRun {
		opts = append(opts, ensure.DryRun())
	}
	result, err := p.rbac.Ensure(ctx, e.obj, opts...)
	if err == nil {
		p.touched[objectID{e.kind, result.Key}] = true
	}
	return result
}

// failedNeed names the Namespace or CRD for want of which e must fail. One that has failed but exists holds up nothing.
func (p *pass) failedNeed(ctx context.Context, e entry) error {
	if e.isNew && p.crdOf(e).Operation == ensure.Failed {
		return fmt.Errorf("its CRD %s failed", printable(e.crd))
	}
	if namespace := p.namespaceOf(e); namespace.Operation == ensure.Failed {
		if err := p.admin.Get(ctx, namespace.Key, &corev1.Namespace{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("its Namespace %s failed", printable(namespace.Key.Name))
		}
	}
	return nil
}

// unstoredNeed says why a dry run on the user's cluster cannot show e to the server, and what would happen to e. The
// server would refuse it for a Namespace or CRD that is not there yet, or judge it by the old schema.
func (p *pass) unstoredNeed(e entry) (_ ensure.Operation, why string) {
	if !p.dryRun || p.cluster.own != nil {
		return "", ""
	}
	crd := p.crdOf(e)
	changesSpec := slices.ContainsFunc(crd.Changes, func(c ensure.Change) bool { return c.Field == "spec" })
	switch {
	case p.namespaceOf(e).Operation == ensure.Created:
		return ensure.Created, "its Namespace is new"
	case crd.Operation == ensure.Created:
		return ensure.Created, "its CRD is new"
	case changesSpec:
		return ensure.Skipped, "its CRD would change"
	}
	return "", ""
}

// storeForDryRun stores a Namespace or CRD after all if the cluster is thrown away, so that the server can check the
// objects that need it.
func (p *pass) storeForDryRun(ctx context.Context, e entry) {
	isNeeded := e.kind.GroupVersionKind == namespaceKind || e.kind.GroupVersionKind == crdKind
	if !p.dryRun || p.cluster.own == nil || !isNeeded {
		return
	}
	p.results[identityOf(e.obj)], _ = p.rbac.Ensure(ctx, e.obj) // the Result has the error, for failedNeed
	p.requests.Take()
}

// awaitKind returns once the cluster serves e's kind, and the cache has its objects.
func (p *pass) awaitKind(ctx context.Context, e entry) error {
	err, known := p.readiness[e.kind]
	if known {
		return err
	}
	if e.isNew {
		err = p.awaitCRD(ctx, e.crd, e.kind.GroupVersionKind)
	}
	if err == nil {
		err = p.watch(ctx, e.kind)
	}
	p.readiness[e.kind] = err
	return err
}

// crdOf and namespaceOf return the zero Result if the files do not have that object.
func (p *pass) crdOf(e entry) ensure.Result {
	if e.crd == "" && !e.isNew {
		return ensure.Result{}
	}
	return p.results[clusterWide(crdKind, e.crd)]
}

func (p *pass) namespaceOf(e entry) ensure.Result {
	if !e.namespaced {
		return ensure.Result{}
	}
	return p.results[clusterWide(namespaceKind, e.obj.GetNamespace())]
}
