package main

import (
	"context"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rbackit/rbackit/internal/manifest"
)

func readManifests(ctx context.Context, paths []string, stdin io.Reader) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, path := range paths {
		objects, err := readManifest(ctx, path, stdin)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("-f %s holds no objects", path)
		}
		all = append(all, objects...)
	}
	return all, nil
}

func readManifest(ctx context.Context, path string, stdin io.Reader) ([]*unstructured.Unstructured, error) {
	if path != "-" {
		return manifest.ReadFile(path)
	}
	// A read from a terminal cannot be cancelled, and Ctrl-C must not wait for it.
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(stdin)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("read standard input: %w", err)
		}
		return manifest.Parse("standard input", data)
	}
}
