package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Names, claims and the server's errors are written by others. A terminal escape in one could redraw a plan before it is
// confirmed, and a bidi control could make one name read as another.

// printable returns text on one line, with Go's escapes in place of all that is not printable.
func printable(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// escapeLines is for JSON and YAML, in which only line breaks are unprintable outside double quotes.
func escapeLines(text string, spell func(rune) string) string {
	return escape(text, func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return spell(r)
	})
}

func jsonEscape(r rune) (escaped string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }

// escape also turns bytes that are not UTF-8 into U+FFFD.
func escape(text string, spell func(rune) string) string {
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, r := range text {
		if strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(spell(r))
		}
	}
	return escaped.String()
}
