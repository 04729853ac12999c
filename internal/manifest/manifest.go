// Package manifest reads Kubernetes objects from YAML or JSON, with values as
// kubectl reads them. Errors name the file, the document (counting those that
// are not empty) and the cause. They never quote a value: it may be a Secret's.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"
)

const rbacV1 = "rbac.authorization.k8s.io/v1"

var (
	apiVersions = map[string]string{
		"ServiceAccount": "v1", "ConfigMap": "v1", "Secret": "v1",
		"Role": rbacV1, "RoleBinding": rbacV1, "ClusterRole": rbacV1, "ClusterRoleBinding": rbacV1,
	}
	jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	// The libraries' messages that quote at most a key. Others quote values, as for password: *hunter2.
	duplicateKey = regexp.MustCompile(`line \d+: mapping key .* already defined at line \d+|^duplicate field .*`)
	syntaxError  = regexp.MustCompile(`^yaml: (line \d+:|found|did not find|mapping values|control char|map merge|document contains)`)
)

// Supported reports whether obj is of one of the seven kinds that package ensure knows.
func Supported(obj *unstructured.Unstructured) bool {
	apiVersion, known := apiVersions[obj.GetKind()]
	return known && obj.GetAPIVersion() == apiVersion
}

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
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: not UTF-8 text: save the file as UTF-8", name)
	}
	documents, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: document %d: %s", name, len(documents)+1, cause(err))
	}
	objects, err := flatten(documents, "document", nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return objects, nil
}

// decode returns the documents that are not empty, up to the first error.
func decode(text string) ([]any, error) {
	// apimachinery splits only at LF, and can drop a long last line that has none.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(text, "\n") + "\n")
	next := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), len(text)).Decode
	if jsonStart.MatchString(text) && !strings.Contains(text, "\n---") {
		// Broken JSON gets no second try as YAML, which would find a meaning in a missing quote.
		next = json.NewDecoder(strings.NewReader(text)).Decode
	} else if checked, err := readAll(yaml.NewDecoder(strings.NewReader(text)).Decode); err != nil {
		// A strict first pass: apimachinery keeps the last of two equal keys, and its own strict mode breaks << merges.
		return checked, err
	}
	return readAll(func(document any) error {
		var raw json.RawMessage
		if err := next(&raw); err != nil || len(raw) == 0 {
			return err
		}
		duplicates, err := strictjson.UnmarshalStrict(raw, document)
		return errors.Join(append(duplicates, err)...)
	})
}

func readAll(next func(into any) error) ([]any, error) {
	var documents []any
	for {
		var document any
		switch err := next(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return documents, err
		case document != nil:
			documents = append(documents, document)
		}
	}
}

// cause words a decoder's error without the values that it may quote.
func cause(err error) string {
	var jsonErr *json.SyntaxError
	switch message := err.Error(); {
	case errors.As(err, &jsonErr):
		return fmt.Sprintf("not valid JSON at byte %d: check quotes and commas, and remove comments", jsonErr.Offset)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "not valid JSON: the file ends too early"
	case duplicateKey.MatchString(message):
		return duplicateKey.FindString(message) + ": keep one, or put --- between two objects"
	case syntaxError.MatchString(message):
		return "not valid YAML: " + strings.TrimPrefix(message, "yaml: ")
	case strings.Contains(message, "document separator"):
		return "text follows ---: move it to the next line"
	default:
		return "a YAML alias, tag, key, number or directive cannot be read: quote a value that starts with *, !, . or {{"
	}
}

// flatten returns the objects in values. In errors, noun is what a value is called.
// inherited is a list's apiVersion and item kind, which the API server leaves off the items.
func flatten(values []any, noun string, inherited map[string]string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, value := range values {
		found, err := objectsOf(value, inherited)
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", noun, i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func objectsOf(value any, inherited map[string]string) ([]*unstructured.Unstructured, error) {
	if items, ok := value.([]any); ok {
		return flatten(items, "item", nil)
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("not a Kubernetes object: want a mapping with apiVersion and kind")
	}
	for _, key := range []string{"kind", "apiVersion"} {
		if fields[key] == nil || fields[key] == "" {
			fields[key] = inherited[key]
		}
		if text, _ := fields[key].(string); text == "" {
			return nil, fmt.Errorf("%s is missing, or is not text", key)
		}
	}
	obj := &unstructured.Unstructured{Object: fields}
	itemKind, endsInList := strings.CutSuffix(obj.GetKind(), "List")
	// A custom kind may be called AllowList and be no list. Its name tells it apart.
	namedCustom := obj.GetName() != "" && !scheme.Scheme.Recognizes(obj.GroupVersionKind())
	if !endsInList || namedCustom {
		return []*unstructured.Unstructured{obj}, check(obj)
	}
	if items, found := fields["items"]; !found || (items != nil && !obj.IsList()) {
		return nil, fmt.Errorf("%s: items is missing, or is not a list", obj.GetKind())
	}
	items, _ := fields["items"].([]any)
	return flatten(items, "item", map[string]string{"kind": itemKind, "apiVersion": obj.GetAPIVersion()})
}

// check refuses what would be misread. A misspelt type would be skipped as some
// other kind, and Unstructured's getters take namespace: 2024 for no namespace.
func check(obj *unstructured.Unstructured) error {
	gvk := obj.GroupVersionKind()
	if Supported(obj) {
		metadata, ok := obj.Object["metadata"].(map[string]any)
		if !ok {
			return fmt.Errorf("%s: metadata is missing, or is not a mapping", gvk.Kind)
		}
		for _, key := range []string{"name", "namespace"} {
			if _, isText := metadata[key].(string); !isText && metadata[key] != nil {
				return fmt.Errorf("%s: metadata.%s is not text: put it in quotes", gvk.Kind, key)
			}
		}
		return nil
	}
	if strings.Contains(gvk.Group, ".") && !strings.HasSuffix(strings.ToLower(gvk.Group), "authorization.k8s.io") {
		return nil // other projects have a Role or a Secret too
	}
	for kind, apiVersion := range apiVersions {
		if strings.EqualFold(strings.TrimSpace(obj.GetKind()), kind) {
			return fmt.Errorf("kind %q of apiVersion %q is not served: write kind: %s and apiVersion: %s", obj.GetKind(), obj.GetAPIVersion(), kind, apiVersion)
		}
	}
	if (gvk.Group == "" || gvk.Group == "rbac.authorization.k8s.io") && !scheme.Scheme.Recognizes(gvk) {
		return fmt.Errorf("apiVersion %q has no kind %q: check the spelling of both", obj.GetAPIVersion(), obj.GetKind())
	}
	return nil
}
