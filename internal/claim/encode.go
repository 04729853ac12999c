package claim

import (
	"encoding/json"
	"strconv"
)

// Encode returns the annotation's value: what json.Marshal makes of the envelope, byte for byte. It does without
// reflection, since every member of a Set at rest is compared with it.
func (c Claim) Encode() string {
	text := make([]byte, 0, 512)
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
	return string(append(text, '}'))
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

// AppendString appends s as json.Marshal writes it.
func AppendString(text []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(s) // strings always marshal
			return append(text, quoted...)
		}
	}
	text = append(append(text, '"'), s...)
	return append(text, '"')
}
