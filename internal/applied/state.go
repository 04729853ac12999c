package applied

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// State is a version of an object that is known to have a body. It spares the next call the comparison and, where
// managedFields cannot give the answer, the request. A value is never changed, and a nil one knows nothing.
type State struct {
	// Source is a hash of the desired object as it was given, which is much cheaper than making its body.
	Source string
	hash   string

	uid     types.UID
	version string
	// annotation is the stored hash. It tells a new object from an old one on the fake client, which reuses versions.
	annotationKey, annotation string

	// generation and metadata are a fingerprint of the content. They are zero if there is none.
	generation int64
	metadata   string
	// doubtful says that Drift has something to say about this version, although it is the server's reply to the body.
	doubtful bool
}

// StateOf returns the State of live, which has the body.
func (b *Body) StateOf(live client.Object, source, annotationKey string, doubtful bool) *State {
	s := State{Source: source, hash: b.Hash, annotationKey: annotationKey, doubtful: doubtful}
	// Some kinds without a spec, such as PriorityClass, have a generation that no change moves.
	if _, hasSpec := b.content["spec"]; hasSpec {
		s.generation = live.GetGeneration()
	}
	return s.At(live)
}

// At returns the State of a version that differs from the known one in its metadata alone.
func (s State) At(live client.Object) *State {
	s.uid, s.version, s.annotation = live.GetUID(), live.GetResourceVersion(), live.GetAnnotations()[s.annotationKey]
	if s.generation != 0 {
		s.generation, s.metadata = live.GetGeneration(), hashOfMetadata(live)
	}
	return &s
}

func hashOfMetadata(live client.Object) string {
	text, _ := json.Marshal(struct { // strings always marshal
		Labels      map[string]string `json:",omitempty"`
		Annotations map[string]string `json:",omitempty"`
	}{live.GetLabels(), live.GetAnnotations()})
	return claim.Hash(string(text))
}

// IsAbout reports whether the State is one with this body.
func (s *State) IsAbout(b *Body) bool { return s != nil && s.hash == b.Hash }

// SameVersion reports whether live is the very version that is known.
func (s *State) SameVersion(live client.Object) bool {
	return s != nil && s.version == live.GetResourceVersion() && s.uid == live.GetUID() && s.annotation == live.GetAnnotations()[s.annotationKey]
}

// SameContent reports whether live differs from the known version in nothing that a body has, as after a status update.
func (s *State) SameContent(live client.Object) bool {
	if s.SameVersion(live) {
		return true
	}
	return s != nil && s.generation != 0 && s.generation == live.GetGeneration() && s.uid == live.GetUID() && s.metadata == hashOfMetadata(live)
}

// Doubtful reports whether Drift was wrong about the known version.
func (s *State) Doubtful() bool { return s != nil && s.doubtful }
