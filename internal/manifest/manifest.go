// Package manifest reads Kubernetes objects from YAML or JSON, with values as kubectl reads them. Errors name
// the file, the document (counting those that are not empty) and the cause, but no value: it may be a Secret's.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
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

var (
	jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	lineBreak = regexp.MustCompile(`(\r\n?|\n)\x{FEFF}*`) // files joined by cat keep a byte order mark each
	knownTag  = regexp.MustCompile(`^!!(str|int|float|bool|null|binary|timestamp|merge|map|seq)$`)
)

// ReadFile is Parse for the contents of a file.
func ReadFile(path string) ([]*unstructured.Unstructured, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse returns every object in data, in order, with lists replaced by their items; or none, and an error that starts with name.
func Parse(name string, data []byte) ([]*unstructured.Unstructured, error) {
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: not UTF-8 text: save the file as UTF-8", name)
	}
	text = lineBreak.ReplaceAllString(text, "\n")
	next := yaml.NewDecoder(strings.NewReader(text)).Decode
	if jsonStart.MatchString(text) && !strings.Contains(text, "\n---") {
		next = json.NewDecoder(strings.NewReader(text)).Decode // YAML would find a meaning in a missing quote
	}
	var values []any
	for {
		var doc document
		switch err := next(&doc); {
		case errors.Is(err, io.EOF):
			return flatten(values, name+": document", nil)
		case err != nil:
			return nil, fmt.Errorf("%s: document %d: %s", name, len(values)+1, cause(err, text))
		case doc.value != nil:
			values = append(values, doc.value)
		}
	}
}

type document struct{ value any }

func (d *document) UnmarshalJSON(data []byte) error {
	duplicates, err := strictjson.UnmarshalStrict(data, &d.value)
	return errors.Join(append(duplicates, err)...)
}

// UnmarshalYAML has yaml.v3 look for equal keys: apimachinery keeps the last, and its strict mode breaks << merges.
func (d *document) UnmarshalYAML(node *yaml.Node) error {
	if err := cmp.Or(normalize(node), node.Decode(new(any))); err != nil {
		return err
	}
	text, err := yaml.Marshal(node)
	return cmp.Or(err, utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(string(text)), len(text)).Decode(d))
}

// normalize refuses or rewrites what apimachinery would change silently: the value !Passw0rd to "", the key on to true.
func normalize(node *yaml.Node) error {
	// yaml.Marshal can garble comments, flow style and block scalars, so it gets none.
	node.HeadComment, node.LineComment, node.FootComment, node.Style = "", "", "", node.Style&^yaml.FlowStyle
	for i, child := range node.Content {
		switch isKey, tag := node.Kind == yaml.MappingNode && i%2 == 0, child.ShortTag(); {
		case !knownTag.MatchString(tag):
			return fmt.Errorf("line %d: a value starts with !, which makes it a tag: put it in quotes", child.Line)
		case isKey && child.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is not text: if this is a {{ template }}, render it first", child.Line)
		case isKey && child.Style == 0 && strings.HasPrefix(child.Value, "\u00A0"): // it would become a key of an outer mapping
			return fmt.Errorf("line %d: a key starts with white space", child.Line)
		case isKey && tag == "!!merge": // goes first, or it would override the keys before it
			node.Content = slices.Concat(node.Content[i:i+2], node.Content[:i], node.Content[i+2:])
		case isKey, tag == "!!str" && child.Style != 0:
			child.Tag, child.Style = "!!str", yaml.DoubleQuotedStyle
		}
		if err := normalize(child); err != nil {
			return err
		}
	}
	return nil
}

// flatten returns the objects in values, which errors call noun. Items of a typed list inherit its apiVersion and kind.
func flatten(values []any, noun string, inherited map[string]string) (objects []*unstructured.Unstructured, _ error) {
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
	if !endsInList || (obj.GetName() != "" && !scheme.Scheme.Recognizes(obj.GroupVersionKind())) {
		return []*unstructured.Unstructured{obj}, check(obj)
	}
	if items, found := fields["items"]; !found || (items != nil && !obj.IsList()) {
		return nil, fmt.Errorf("%s: items is missing, or is not a list", obj.GetKind())
	}
	items, _ := fields["items"].([]any)
	return flatten(items, "item", map[string]string{"kind": itemKind, "apiVersion": obj.GetAPIVersion()})
}
