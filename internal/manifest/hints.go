package manifest

import (
	"fmt"
	"regexp"
	"strings"
)

const noBreakSpace = "\u00A0"

var pastedSpace = regexp.MustCompile(`(^ *|^ *-|:)` + noBreakSpace)

// withHint points to what a copy from a web page leaves behind, which parsers
// report as something else, on another line. It is only for text that has
// failed: inside a value, any of these is fine.
func withHint(err error, text string) error {
	for i, line := range strings.Split(text, "\n") {
		var hint string
		switch {
		case strings.HasPrefix(line, "```"):
			hint = "is a Markdown fence: remove it"
		case strings.HasPrefix(line, "//"):
			hint = "is a // comment, which neither JSON nor YAML has: remove it"
		case pastedSpace.MatchString(line):
			hint = "has a no-break space: replace it with a plain one"
		default:
			continue
		}
		return fmt.Errorf("%w (line %d %s)", err, i+1, hint)
	}
	return err
}
