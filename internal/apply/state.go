package apply

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/managed"
)

// state is a version of an object that is known to have a body. It spares the next call the comparison and, where
// managedFields cannot give the answer, the request. A value is never changed, and a nil one knows nothing.
type state struct {
	// hashKey is the annotation that has the body's hash, and source is plan.Apply.Source.
	manager, hashKey, source, hash string

	uid     types.UID
	version string
	// annotation is the stored hash. It tells a new object from an old one on the fake client, which reuses versions.
	annotation string

	// generation and the hashes of the metadata and of the Apply entry stand for the content. They are zero if they cannot.
	generation      int64
	metadata, entry [sha256.Size]byte
}

// stateOf returns the state of live, which has the body.
func (c *call) stateOf(live client.Object) *state {
	s := state{manager: c.request.Manager, hashKey: c.request.Target.HashKey(), source: c.source, hash: c.body.hash}
	// Some kinds without a spec, such as PriorityClass, have a generation that no change moves. So has a Service that
	// was created from a manifest with one.
	if _, hasSpec := c.body.content["spec"]; hasSpec && c.body.kind.GVK.GroupKind().String() != "Service" {
		s.generation = live.GetGeneration()
	}
	return s.at(live)
}

// at returns the state of a version that differs from the known one in its metadata alone.
func (s state) at(live client.Object) *state {
	s.uid, s.version, s.annotation = live.GetUID(), live.GetResourceVersion(), live.GetAnnotations()[s.hashKey]
	if s.generation == 0 {
		return &s
	}
	s.generation, s.metadata = live.GetGeneration(), hashOfMetadata(live)
	s.entry, _ = hashOfEntry(live, s.manager)
	return &s
}

func hashOfMetadata(live client.Object) (sum [sha256.Size]byte) {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q%q", live.GetLabels(), live.GetAnnotations()) // which sorts the keys
	hash.Sum(sum[:0])
	return sum
}

// hashOfEntry is about the manager's Apply entry, if live has one.
func hashOfEntry(live client.Object, manager string) (sum [sha256.Size]byte, ok bool) {
	all := live.GetManagedFields()
	i := managed.IndexOfApply(all, manager)
	if i < 0 || all[i].FieldsV1 == nil {
		return sum, false
	}
	return sha256.Sum256(managed.TextOf(all[i])), true
}

// isFrom reports whether the state's body was made from this source.
func (s *state) isFrom(source string) bool { return s != nil && s.source == source }

// isAbout reports whether the state is one with this body.
func (s *state) isAbout(b *body) bool { return s != nil && s.hash == b.hash }

// holds reports whether live is the known version, or differs from it in nothing that a body has, as after a status
// update. A copy from which a cache has stripped managedFields is judged without them.
func (s *state) holds(live client.Object) bool {
	switch {
	case s.uid != live.GetUID() || s.annotation != live.GetAnnotations()[s.hashKey]:
		return false
	case s.version == live.GetResourceVersion():
		return true
	case s.generation == 0 || s.generation != live.GetGeneration() || s.metadata != hashOfMetadata(live):
		return false
	}
	entry, hasEntry := hashOfEntry(live, s.manager)
	return !hasEntry || entry == s.entry
}
