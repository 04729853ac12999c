package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// progressStep is the number of listed objects between two updates.
const progressStep = 50

// progress is one line on a terminal, which is rewritten. Elsewhere it prints nothing.
type progress struct {
	terminal io.Writer
	// width is that of the line that is showing.
	width int
}

func newProgress(stderr io.Writer) *progress {
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &progress{terminal: file}
	}
	return &progress{terminal: io.Discard}
}

func (p *progress) show(line string) {
	_, _ = fmt.Fprintf(p.terminal, "\r%-*s\r", p.width, line)
	p.width = len(line)
}

func (p *progress) clear() { p.show("") }
