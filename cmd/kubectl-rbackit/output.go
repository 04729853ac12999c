package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"text/tabwriter"
)

// format is the value of -o.
type format string

const (
	asText format = ""
	asJSON format = "json"
	asYAML format = "yaml"
)

// report is the answer of a command. Its JSON is a promise, and its text is for people.
type report interface{ writeText(*text) }

func write(to io.Writer, f format, r report) error {
	w := bufio.NewWriter(to) // it keeps the first error for Flush
	if f == asText {
		t := &text{columns: tabwriter.NewWriter(w, 0, 0, columnGap, ' ', 0)}
		r.writeText(t)
		return cmp.Or(t.columns.Flush(), w.Flush())
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if f == asYAML {
		return cmp.Or(writeYAML(w, encoded), w.Flush())
	}
	for line := range strings.Lines(string(encoded) + "\n") {
		_, _ = w.WriteString(escapeLines(line, jsonEscape))
	}
	return w.Flush()
}

const (
	columnGap = 3
	// widestColumn is the longest cell that is aligned. A forged claim can have a name of 200 kB, and every row would be padded to it.
	widestColumn = 200
)

// text is the only way for a report to print, so nothing gets out unescaped.
type text struct{ columns *tabwriter.Writer }

// row prints one line. The cells of adjacent rows are aligned, and an empty one is a dash.
func (t *text) row(cells ...string) {
	separator := "\t"
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
		if i < len(cells)-1 && len(cells[i]) > widestColumn {
			separator = strings.Repeat(" ", columnGap)
		}
	}
	_, _ = io.WriteString(t.columns, strings.Join(cells, separator)+"\n") // write reports it
}
