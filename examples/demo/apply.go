package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// applyManifest ensures the objects twice, to show that the second time is free.
func applyManifest(ctx context.Context, s *stage, objects []*unstructured.Unstructured, opts options) error {
	wanted, skipped, err := plan(ctx, s, objects, cmp.Or(opts.namespace, s.cluster.defaultNamespace))
	if err != nil {
		return err
	}
	if len(skipped) > 0 {
		s.say("Left out:")
	}
	for _, e := range skipped {
		s.say("  %s skipped: %s", describe(e.obj), e.skip)
	}
	createOtherNamespaces(ctx, s, wanted)

	var passed []entry
	if opts.dryRun {
		passed = newPass(s, true).run(ctx, "Dry run", wanted)
	} else {
		passed = newPass(s, false).run(ctx, "First pass", wanted)
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		passed = newPass(s, false).run(ctx, "Second pass", passed)
	}
	if failed := len(wanted) - len(passed); failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, count(len(wanted), "object"))
	}
	return nil
}

// createOtherNamespaces makes the namespaces that the files use but do not have, if the cluster is the demo's own.
func createOtherNamespaces(ctx context.Context, s *stage, entries []entry) {
	done := map[string]bool{"": true}
	for _, e := range entries { // Namespaces come first
		if e.kind.GroupVersionKind == namespaceKind {
			done[e.obj.GetName()] = true
		}
		if namespace := e.obj.GetNamespace(); !done[namespace] {
			done[namespace] = true
			if err := s.createNamespace(ctx, namespace); err != nil {
				s.say("%v", err) // its objects will fail; the others need not
			}
		}
	}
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
