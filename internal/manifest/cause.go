package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

var (
	// The messages that quote at most a key. Others quote values, as for password: *hunter2.
	duplicateKey = regexp.MustCompile(`line \d+: mapping key .* already defined at line \d+|^duplicate field .*`)
	syntaxError  = regexp.MustCompile(`^(yaml: )?(line \d+:|found|did not find|mapping values|control char|map merge|document contains).*`)
	lineNumber   = regexp.MustCompile(`line (\d+):`)
)

// slips are what editors and web pages leave in a file. The parser's messages do not name them, and most are invisible.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`^\s*/[/*]`), "is a comment that neither JSON nor YAML allows: remove it"},
	{regexp.MustCompile(`^ *\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`(^[ -]*|:)\x{A0}`), "has a no-break space: use a plain one"},
}

// cause words a decoder's error without the values that it may quote.
func cause(err error, text string) string {
	var jsonErr *json.SyntaxError
	switch message := err.Error(); {
	case errors.As(err, &jsonErr):
		return fmt.Sprintf("not valid JSON at byte %d: check quotes and commas, and remove comments", jsonErr.Offset)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "not valid JSON: the file ends too early"
	case duplicateKey.MatchString(message):
		return duplicateKey.FindString(message) + ": keep one, or put --- between two objects"
	case syntaxError.MatchString(message):
		return "not valid YAML: " + strings.TrimPrefix(syntaxError.FindString(message), "yaml: ") + hint(message, text)
	default:
		return "a YAML alias, tag or number cannot be read: quote a value that starts with *, ! or ."
	}
}

// hint names a slip that explains a syntax error, or returns "". The parser may be a line off, and notices a bad first
// line late. Other lines are not searched: a script in a ConfigMap may well have tabs.
func hint(message, text string) string {
	reported := 1
	if match := lineNumber.FindStringSubmatch(message); match != nil {
		reported, _ = strconv.Atoi(match[1]) // it is all digits
	}
	lines := strings.Split(text, "\n")
	for _, number := range []int{1, reported, reported - 1, reported + 1} {
		if number < 1 || number > len(lines) {
			continue
		}
		for _, slip := range slips {
			if slip.pattern.MatchString(lines[number-1]) {
				return fmt.Sprintf("; line %d %s", number, slip.advice)
			}
		}
	}
	return ""
}
