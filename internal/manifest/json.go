package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splitJSON reads a stream of JSON values into the trees that YAML gives, so
// that both get the same checks. The YAML parser itself knows neither streams
// nor all of JSON's escapes.
func splitJSON(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	// Syntax is checked ahead of the tokens: Decode limits depth, and gives exact offsets.
	syntax := json.NewDecoder(strings.NewReader(text))
	tokens := jsonTokens{decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	tokens.decoder.UseNumber()
	for {
		err := syntax.Decode(&json.RawMessage{})
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return documents, explainJSON(text, err)
		}
		document, err := tokens.node()
		if err != nil {
			return documents, explainJSON(text, err)
		}
		documents = append(documents, document)
	}
}

// explainJSON gives a position in place of the decoder's message, which quotes the input.
func explainJSON(text string, err error) error {
	var syntaxErr *json.SyntaxError
	if !errors.As(err, &syntaxErr) {
		return errors.New("not valid JSON: the file ends too early")
	}
	before := text[:min(max(int(syntaxErr.Offset)-1, 0), len(text))]
	return fmt.Errorf("not valid JSON: line %d, column %d: unexpected character: check quotes and commas, and remove comments",
		strings.Count(before, "\n")+1, len(before)-strings.LastIndex(before, "\n"))
}

type jsonTokens struct {
	decoder *json.Decoder
	text    string
	line    int // at offset
	offset  int64
}

func (t *jsonTokens) node() (*yaml.Node, error) {
	token, err := t.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := t.decoder.InputOffset()
	t.line += strings.Count(t.text[t.offset:end], "\n")
	t.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line}
	switch token := token.(type) {
	case json.Delim:
		return node, t.fill(node, token)
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	default:
		node.Value = "null"
	}
	return node, nil
}

func (t *jsonTokens) fill(node *yaml.Node, opening json.Delim) error {
	node.Kind = yaml.SequenceNode
	if opening == '{' {
		node.Kind = yaml.MappingNode
	}
	for t.decoder.More() {
		child, err := t.node()
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := t.decoder.Token() // the closing bracket
	return err
}
