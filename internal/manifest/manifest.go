// Package manifest reads Kubernetes objects from files as people save them:
// YAML or JSON, one document or many, plain objects or lists, in UTF-8 or
// UTF-16, with any line ending.
//
// What could be misread is an error. Errors name the file, the document and
// the cause, and never quote a value, which might be a Secret's.
package manifest

import (
	"errors"
	"fmt"
	"os"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ReadFile is Parse for the contents of a file.
func ReadFile(path string) ([]*unstructured.Unstructured, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse returns every object in data, of whatever kind, in order, with lists
// replaced by their items. On an error it returns none. name is for errors.
func Parse(name string, data []byte) ([]*unstructured.Unstructured, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	documents, err := splitDocuments(text)
	if err != nil {
		return nil, fmt.Errorf("%s: document %d: %w", name, len(documents)+1, withHint(err, text))
	}

	var objects []*unstructured.Unstructured
	var errs []error
	values := newConverter(len(text))
	for i, document := range documents {
		found, err := objectsOf(document, values)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: document %d: %w", name, i+1, err))
		}
		objects = append(objects, found...)
	}
	if len(errs) > 0 {
		return nil, withHint(errors.Join(errs...), text)
	}
	return objects, nil
}

func objectsOf(document *yaml.Node, values *converter) ([]*unstructured.Unstructured, error) {
	value, err := values.convert(document)
	if err != nil || value == nil {
		return nil, err
	}
	objects, err := flatten(value, typeMeta{})
	if err != nil {
		return nil, fmt.Errorf("from line %d: %w", document.Line, err)
	}
	return objects, nil
}
