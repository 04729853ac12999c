package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/manifest"
)

// applyManifest ensures the objects twice, to show that the second time is free.
func applyManifest(ctx context.Context, s *stage, objects []*unstructured.Unstructured, opts options) error {
	wanted, skipped, err := plan(objects, cmp.Or(opts.namespace, s.cluster.defaultNamespace))
	if err != nil {
		return err
	}
	if err := prepare(ctx, s, wanted); err != nil {
		return err
	}
	if len(skipped) > 0 {
		s.say("Other kinds:")
	}
	for _, obj := range skipped {
		s.say("  %s skipped (%s)", describe(obj), printable(obj.GetAPIVersion()))
	}

	var passed []*unstructured.Unstructured
	if opts.dryRun {
		passed = pass(ctx, s, "Dry run", wanted, ensure.DryRun())
	} else {
		passed = pass(ctx, s, "First pass", wanted)
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		passed = pass(ctx, s, "Second pass", passed)
	}
	if failed := len(wanted) - len(passed); failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, count(len(wanted), "object"))
	}
	return nil
}

// plan gives each object its namespace and its turn.
func plan(objects []*unstructured.Unstructured, namespace string) (wanted, skipped []*unstructured.Unstructured, err error) {
	seen := map[objectID]*unstructured.Unstructured{}
	for _, obj := range objects {
		if !manifest.Supported(obj) {
			skipped = append(skipped, obj)
			continue
		}
		if isClusterWide(obj.GetKind()) {
			obj.SetNamespace("")
		} else {
			obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace))
		}

		id := objectID{obj.GetKind(), client.ObjectKeyFromObject(obj)}
		if earlier := seen[id]; earlier != nil && obj.GetName() != "" {
			if !equality.Semantic.DeepEqual(earlier, obj) {
				// Each could undo the other on every pass.
				return nil, nil, fmt.Errorf("%s is given twice, with different contents: keep one", describe(obj))
			}
			continue
		}
		seen[id] = obj
		wanted = append(wanted, obj)
	}
	// The server lets most users bind only a role that exists, and drops a token Secret that has no account.
	slices.SortStableFunc(wanted, func(a, b *unstructured.Unstructured) int { return turn(a) - turn(b) })
	return wanted, skipped, nil
}

func turn(obj *unstructured.Unstructured) int {
	switch kind := obj.GetKind(); {
	case kind == "ServiceAccount":
		return 0
	case isBinding(kind):
		return 2
	default:
		return 1
	}
}

func prepare(ctx context.Context, s *stage, objects []*unstructured.Unstructured) error {
	var kinds []string
	tried := map[string]bool{"": true}
	for _, obj := range objects {
		kinds = append(kinds, obj.GetKind())
		if namespace := obj.GetNamespace(); !tried[namespace] {
			tried[namespace] = true
			if err := s.createNamespace(ctx, namespace); err != nil {
				s.say("%v", err) // its objects will fail; the others need not
			}
		}
	}
	return s.watch(ctx, kinds...)
}

// pass ensures each object, and returns those that did not fail.
func pass(ctx context.Context, s *stage, title string, objects []*unstructured.Unstructured, opts ...ensure.Option) []*unstructured.Unstructured {
	if len(objects) == 0 {
		return nil
	}
	s.say("%s:", title)
	var passed []*unstructured.Unstructured
	var changed, requests int
	for _, obj := range objects {
		if ctx.Err() != nil {
			return passed
		}
		result, err := s.rbac.Ensure(ctx, obj, opts...)
		requests += s.report(result)
		if err == nil {
			passed = append(passed, obj)
		}
		if result.Changed() {
			changed++
		}
	}
	s.say("%s: %s, %d with changes, %d failed, %s.",
		title, count(len(objects), "object"), changed, len(objects)-len(passed), count(requests, "request"))
	return passed
}

func describe(obj *unstructured.Unstructured) string {
	name := strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
	return printable(strings.TrimSpace(obj.GetKind() + " " + name))
}

// printable keeps a file's text on one line.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
