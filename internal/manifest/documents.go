package manifest

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	jsonStart     = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	yamlSeparator = regexp.MustCompile(`(?m)^---`)
)

// splitDocuments parses text into one tree per document. With an error it
// returns the documents that came before it.
func splitDocuments(text string) ([]*yaml.Node, error) {
	// Broken JSON gets no second try as YAML, which would find a meaning in a missing quote.
	if jsonStart.MatchString(text) && !yamlSeparator.MatchString(text) {
		return splitJSON(text)
	}
	return splitYAML(text)
}

func splitYAML(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return documents, explainYAML(err)
		}
		documents = append(documents, document.Content...)
	}
}

func explainYAML(err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The parser's only message that quotes the input: password: *hunter2.
		cause = "a value starts with * but names no anchor: put it in quotes"
	case strings.Contains(cause, "cannot start any token"):
		cause += ": indent with spaces, not tabs, and quote a value that starts with @, ` or %"
	case strings.Contains(cause, "alphabetic or numeric character"):
		cause += `: quote a value that starts with * or &, as in "*"`
	}
	return errors.New("not valid YAML: " + cause)
}
