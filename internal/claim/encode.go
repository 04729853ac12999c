package claim

import (
	"encoding/json"
	"strconv"
	"strings"
)

// usualSize is enough for all but extreme names, so that a claim is encoded on the stack.
const usualSize = 768

// Encode returns the annotation's value.
func (c Claim) Encode() string { return string(c.appendEncoded(make([]byte, 0, usualSize))) }

// EncodesTo reports, without allocating, whether Encode would return text.
func (c *Claim) EncodesTo(text string) bool {
	return text == string(c.appendEncoded(make([]byte, 0, usualSize)))
}

// appendEncoded appends what json.Marshal makes of the envelope, byte for byte. It does without reflection, since each
// Sync compares the claim of every member with it.
func (c *Claim) appendEncoded(text []byte) []byte {
	text = strconv.AppendInt(append(text, `{"format":`...), int64(c.format()), 10)
	text = AppendField(text, "manager", c.Manager)
	text = append(text, `,"owner":{`...)
	text = AppendOptionalField(text, "group", c.Owner.Group)
	text = AppendField(text, "kind", c.Owner.Kind)
	text = AppendOptionalField(text, "namespace", c.Owner.Namespace)
	text = AppendField(text, "name", c.Owner.Name)
	text = AppendOptionalField(text, "uid", string(c.Owner.UID))
	text = append(text, '}')
	text = AppendOptionalField(text, "scope", c.Scope)
	text = AppendField(text, "mode", string(c.Mode))
	text = AppendOptionalField(text, "group", c.Group)
	text = AppendOptionalField(text, "kind", c.Kind)
	text = AppendOptionalField(text, "namespace", c.Namespace)
	text = AppendField(text, "name", c.Name)
	if c.Anchor != (Anchor{}) {
		text = append(text, `,"anchor":{`...)
		text = AppendOptionalField(text, "group", c.Anchor.Group)
		text = AppendField(text, "kind", c.Anchor.Kind)
		text = AppendField(text, "name", c.Anchor.Name)
		text = append(text, '}')
	}
	text = appendFlag(text, "disposable", c.Disposable)
	text = appendFlag(text, "created", c.Created)
	text = appendFlag(text, "inherited", c.Inherited)
	text = appendFlag(text, "unreferenced", c.Unreferenced)
	text = appendFlag(text, "retain", c.Retain)
	return append(text, '}')
}

func appendFlag(text []byte, name string, set bool) []byte {
	if !set {
		return text
	}
	text = append(append(text, `,"`...), name...)
	return append(text, `":true`...)
}

// AppendField appends a field to a JSON object that has been opened.
func AppendField(text []byte, name, value string) []byte {
	if text[len(text)-1] != '{' {
		text = append(text, ',')
	}
	text = append(append(text, '"'), name...)
	return AppendString(append(text, `":`...), value)
}

// AppendOptionalField is AppendField with omitempty.
func AppendOptionalField(text []byte, name, value string) []byte {
	if value == "" {
		return text
	}
	return AppendField(text, name, value)
}

// AppendString appends one string, which is the parts joined, as json.Marshal writes it.
func AppendString(text []byte, parts ...string) []byte {
	start := len(text)
	text = append(text, '"')
	for _, part := range parts {
		if needsEscaping(part) {
			quoted, _ := json.Marshal(strings.Join(parts, "")) // strings always marshal
			return append(text[:start], quoted...)
		}
		text = append(text, part...)
	}
	return append(text, '"')
}

// mayBeEscaped is true for the bytes that json.Marshal does not always write as they are.
var mayBeEscaped = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c > '~' || strings.ContainsRune(`"\<>&`, rune(c))
	}
	return table
}()

func needsEscaping(s string) bool {
	for i := range len(s) {
		if mayBeEscaped[s[i]] {
			return true
		}
	}
	return false
}
