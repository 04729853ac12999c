package plan

import (
	"strconv"

	"github.com/rbackit/rbackit/internal/fields"
)

// Intent is equal for Requests of one caller that want the same object, whatever has to change for that. If writes go on
// while it stays the same, somebody is undoing them. It is empty for a removal.
//
// It is not ok for a Request that only follows from the failure of another, and so says nothing about what the caller wants.
func Intent(request Request) (intent string, ok bool) {
	switch r := request.(type) {
	case *Ensure:
		desired := r.desiredFields()
		desired.DropData(r.InitialData)
		return intentOf(&desired), true
	case *Metadata:
		desired := r.desiredFields()
		return intentOf(&desired), true
	case *Apply:
		return r.Source(), true
	case *Finalizer:
		if !r.Remove {
			return r.Name + string(r.UID), true
		}
	case *Release:
		return "", !r.Denied
	case *Revoke, *Retain:
		return "", false
	}
	return "", true
}

func intentOf(desired *fields.Fields) string {
	return strconv.FormatUint(fields.Fingerprint(fields.Diff(&fields.Fields{}, desired), desired), 16)
}
