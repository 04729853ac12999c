package status

import "strconv"

// State is how far an object has got towards what its spec asks for.
type State uint8

const (
	// Current says that the object is as its spec asks, or has no status that could say otherwise.
	Current State = iota
	// Progressing says that it is not there yet, and that nothing says it will not get there.
	Progressing
	// Failed says that its controller has given up, or reports a failure. It may still recover.
	Failed
)

// String returns the name of the constant.
func (s State) String() string {
	switch s {
	case Current:
		return "Current"
	case Progressing:
		return "Progressing"
	case Failed:
		return "Failed"
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}
