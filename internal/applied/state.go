package applied

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// Applier is who applies a body, and from what.
type Applier struct {
	Manager string
	// HashKey is the annotation that has the body's hash.
	HashKey string
	// Source is a hash of the desired object as it was given, which is much cheaper than making its body.
	Source string
}

// State is a version of an object that is known to have a body. It spares the next call the comparison and, where
// managedFields cannot give the answer, the request. A value is never changed, and a nil one knows nothing.
type State struct {
	applier Applier
	hash    string

	uid     types.UID
	version string
	// annotation is the stored hash. It tells a new object from an old one on the fake client, which reuses versions.
	annotation string

	// generation and the hashes of the metadata and of the Apply entry stand for the content. They are zero if they cannot.
	generation      int64
	metadata, entry string
}

// StateOf returns the State of live, which has the body.
func (b *Body) StateOf(live client.Object, applier Applier) *State {
	s := State{applier: applier, hash: b.Hash}
	// Some kinds without a spec, such as PriorityClass, have a generation that no change moves. So has a Service that
	// was created from a manifest with one.
	if _, hasSpec := b.content["spec"]; hasSpec && b.gvk.GroupKind().String() != "Service" {
		s.generation = live.GetGeneration()
	}
	return s.At(live)
}

// At returns the State of a version that differs from the known one in its metadata alone.
func (s State) At(live client.Object) *State {
	s.uid, s.version, s.annotation = live.GetUID(), live.GetResourceVersion(), live.GetAnnotations()[s.applier.HashKey]
	if s.generation == 0 {
		return &s
	}
	s.generation, s.metadata, s.entry = live.GetGeneration(), hashOfMetadata(live), claim.Hash(textOfEntry(live, s.applier.Manager))
	return &s
}

func hashOfMetadata(live client.Object) string {
	text, _ := json.Marshal(struct { // strings always marshal
		Labels      map[string]string `json:",omitempty"`
		Annotations map[string]string `json:",omitempty"`
	}{live.GetLabels(), live.GetAnnotations()})
	return claim.Hash(string(text))
}

// IsFrom reports whether the State's body was made from this source.
func (s *State) IsFrom(source string) bool { return s != nil && s.applier.Source == source }

// IsAbout reports whether the State is one with this body.
func (s *State) IsAbout(b *Body) bool { return s != nil && s.hash == b.Hash }

// Holds reports whether live is the known version, or differs from it in nothing that a body has, as after a status
// update. A copy from which a cache has stripped managedFields is judged without them.
func (s *State) Holds(live client.Object) bool {
	switch {
	case s.uid != live.GetUID() || s.annotation != live.GetAnnotations()[s.applier.HashKey]:
		return false
	case s.version == live.GetResourceVersion():
		return true
	case s.generation == 0 || s.generation != live.GetGeneration() || s.metadata != hashOfMetadata(live):
		return false
	}
	entry := textOfEntry(live, s.applier.Manager)
	return entry == "" || claim.Hash(entry) == s.entry
}
