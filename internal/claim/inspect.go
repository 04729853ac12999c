package claim

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
)

// IsNewer reports whether text is a claim in a format that Decode does not know yet.
func IsNewer(text string) bool {
	var stored envelope
	_ = json.Unmarshal([]byte(text), &stored) // a newer format may give a field another type
	return stored.Format > retainFormat
}

// DecodeCopy reads a claim for which Decode has returned ErrCopied, as it stood on its original.
func DecodeCopy(key, text string) (Claim, error) {
	var stored envelope
	_ = json.Unmarshal([]byte(text), &stored) // Decode reports it
	return Decode(key, text, types.NamespacedName{Namespace: stored.Namespace, Name: stored.Name})
}
