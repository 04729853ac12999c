package manifest

import (
	"fmt"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

// converter turns trees into the values that Unstructured holds. The library's
// own decoding would quote values in errors, drop unknown tags, and rewrite
// keys such as 1.10 and on.
type converter struct {
	// Aliases can refer to themselves, or multiply a small file without end.
	budget, depth int
}

const maxDepth = 1000

func newConverter(textSize int) *converter {
	return &converter{budget: 100_000 + 10*textSize}
}

func (c *converter) convert(node *yaml.Node) (any, error) {
	c.budget--
	c.depth++
	defer func() { c.depth-- }()
	if c.budget < 0 || c.depth > maxDepth {
		return nil, fmt.Errorf("line %d: nested too deeply, or its aliases expand too far", node.Line)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias)
	case yaml.MappingNode:
		return c.mapping(node)
	case yaml.SequenceNode:
		return c.sequence(node)
	default:
		return scalar(node)
	}
}

func (c *converter) sequence(node *yaml.Node) (any, error) {
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = c.convert(child); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node) (any, error) {
	fields, lines := map[string]any{}, map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, line := node.Content[i], node.Content[i].Line
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key is not text: if this is a {{ template }}, render it first", line)
		}
		if strings.HasPrefix(key.Value, noBreakSpace) {
			return nil, fmt.Errorf("line %d: indented with no-break spaces", line)
		}
		if first, seen := lines[key.Value]; seen {
			return nil, duplicateKey(key.Value, line, first, c.depth == 1)
		}
		lines[key.Value] = line

		value, err := c.convert(node.Content[i+1])
		if err != nil {
			return nil, err
		}
		if key.Tag != "!!merge" {
			fields[key.Value] = value
		} else if !mergeInto(fields, value) {
			return nil, fmt.Errorf("line %d: << takes a mapping or a list of mappings", line)
		}
	}
	return fields, nil
}

func duplicateKey(key string, line, first int, topLevel bool) error {
	fix := "keep one"
	if topLevel {
		fix = "keep one, or put --- between two objects"
	}
	return fmt.Errorf("line %d: the key %q is already on line %d: %s", line, key, first, fix)
}

// mergeInto applies YAML's << key: a mapping's own keys win, then earlier sources.
func mergeInto(fields map[string]any, value any) bool {
	sources, ok := value.([]any)
	if !ok {
		sources = []any{value}
	}
	for _, source := range sources {
		defaults, ok := source.(map[string]any)
		if !ok {
			return false
		}
		for key, value := range defaults {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
	}
	return true
}

func scalar(node *yaml.Node) (any, error) {
	switch node.ShortTag() {
	case "!!null":
		return nil, nil
	case "!!str":
		// It looks like a space, and would make the verb in [get, list] one that grants nothing.
		if node.Style == 0 && strings.Trim(node.Value, noBreakSpace) != node.Value {
			return nil, fmt.Errorf("line %d: a value starts or ends with a no-break space: remove it, or put the value in quotes", node.Line)
		}
		// kubectl reads YAML 1.1, where a bare yes or off is a boolean.
		var flag bool
		if node.Style == 0 && len(node.Value) <= len("off") && node.Decode(&flag) == nil {
			return flag, nil
		}
		return node.Value, nil
	case "!!timestamp", "!!merge":
		return node.Value, nil
	case "!!binary":
		return decodeAs[string](node)
	case "!!bool":
		return decodeAs[bool](node)
	case "!!int", "!!float":
		return number(node)
	default:
		return nil, fmt.Errorf("line %d: a value starts with !, which makes it a tag: put it in quotes", node.Line)
	}
}

func number(node *yaml.Node) (any, error) {
	if node.ShortTag() == "!!int" {
		if whole, err := decodeAs[int64](node); err == nil {
			return whole, nil
		}
	}
	fraction, err := decodeAs[float64](node)
	if math.IsInf(fraction, 0) || math.IsNaN(fraction) {
		return nil, fmt.Errorf("line %d: a number is not finite: if it is text, put it in quotes", node.Line)
	}
	return fraction, err
}

func decodeAs[T string | bool | int64 | float64](node *yaml.Node) (T, error) {
	var value T
	if node.Decode(&value) != nil {
		return value, fmt.Errorf("line %d: a value does not fit its tag %s", node.Line, node.ShortTag())
	}
	return value, nil
}
