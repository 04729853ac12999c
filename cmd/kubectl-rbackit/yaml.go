package main

import (
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// writeYAML converts a JSON object. It takes lists item by item, since a YAML tree is many times the size of its text.
func writeYAML(w io.Writer, encoded []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var items []json.RawMessage
		if json.Unmarshal(fields[name], &items) != nil || len(items) == 0 {
			if err := writeYAMLPart(w, `{"`+name+`": `+string(fields[name])+`}`); err != nil {
				return err
			}
			continue
		}
		if _, err := io.WriteString(w, name+":\n"); err != nil {
			return err
		}
		for _, item := range items {
			if err := writeYAMLPart(w, "["+string(item)+"]"); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeYAMLPart(w io.Writer, encoded string) error {
	var node yaml.Node
	if err := yaml.Unmarshal([]byte(escapeLines(encoded, yamlEscape)), &node); err != nil {
		return err
	}
	useBlockStyle(&node)
	var part strings.Builder
	encoder := yaml.NewEncoder(&part)
	encoder.SetIndent(2)
	if err := encoder.Encode(&node); err != nil {
		return err
	}
	if err := encoder.Close(); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeLines(part.String(), yamlEscape))
	return err
}

// useBlockStyle leaves values in JSON's double quotes. YAML takes a bidi control for printable, and only there can it be escaped.
func useBlockStyle(node *yaml.Node) {
	if node.Kind != yaml.ScalarNode {
		node.Style = 0
	}
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey {
			child.Style = 0
		}
		useBlockStyle(child)
	}
}
