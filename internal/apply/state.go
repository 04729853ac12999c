package apply

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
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
	metadata, entry string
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
	s.generation, s.metadata, s.entry = live.GetGeneration(), hashOfMetadata(live), hashOfEntry(live, s.manager)
	return &s
}

func hashOfMetadata(live client.Object) string {
	text, _ := json.Marshal(struct { // strings always marshal
		Labels      map[string]string `json:",omitempty"`
		Annotations map[string]string `json:",omitempty"`
	}{live.GetLabels(), live.GetAnnotations()})
	return claim.Hash(string(text))
}

// hashOfEntry is empty if live has no Apply entry of the manager.
func hashOfEntry(live client.Object, manager string) string {
	all := live.GetManagedFields()
	i := managed.IndexOfApply(all, manager)
	if i < 0 || all[i].FieldsV1 == nil {
		return ""
	}
	return claim.Hash(string(managed.TextOf(all[i])))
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
	entry := hashOfEntry(live, s.manager)
	return entry == "" || entry == s.entry
}
