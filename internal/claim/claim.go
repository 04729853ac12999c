// Package claim is the stored form of a claim. CONTRIBUTING.md describes it; every release must go on reading it.
package claim

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/merge"
)

const (
	// Prefix and an ID make the key of both a claim's annotation and its label.
	Prefix = "owner.rbackit/"
	// AppliedPrefix and an ID make the key of the annotation that says which body was last applied.
	AppliedPrefix = "applied.rbackit/"
	// OwnedLabel is "true" on every object that has a claim.
	OwnedLabel = "rbackit/owned"
	// RetainedAnnotation is on an object that its owner has let go of without deleting it. Its value is the former claim, or
	// RetainedForNobody.
	RetainedAnnotation = "rbackit/retained"
	// RetainedForNobody is what releases stored that did not name the former claim.
	RetainedForNobody = "true"
	// DigestAnnotation is on a pod template, and sums up the data that the pods read.
	DigestAnnotation = "rbackit/digest"
	// DigestKeyAnnotation is on each Secret among that data, and keys its part of the digest.
	DigestKeyAnnotation = "rbackit/digest-key"

	format = 1
	// retainFormat is for claims with Retain alone. A release that knows only format 1 would ignore that field, and delete
	// the object, but it leaves a newer format alone.
	retainFormat = 2
)

// Mode is how an owner holds an object.
type Mode string

// The modes, as they are stored.
const (
	Exclusive   Mode = "Exclusive"
	Shared      Mode = "Shared"
	Contributor Mode = "Contributor"
)

// ErrCopied says that a claim names another dependent, and is void. Any other error of Decode means unreadable.
var ErrCopied = errors.New("it was copied from another object")

// Owner converts to and from ownership.Ref.
type Owner struct {
	Group     string    `json:"group,omitempty"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

// Claim is the annotation's content.
type Claim struct {
	Manager string `json:"manager"`
	Owner   Owner  `json:"owner"`
	Scope   string `json:"scope,omitempty"`
	Mode    Mode   `json:"mode"`
	Dependent
	// Anchor is the object that the dependent has an ownerReference to on this claim's behalf. An older claim may have one
	// without naming it.
	Anchor Anchor `json:"anchor,omitzero"`
	// Disposable says that a release deletes the object, whatever it holds.
	Disposable bool `json:"disposable,omitempty"`
	// Created says that this contributor made the object. When it leaves, one that remains gets Inherited. Either deletes the
	// object if nothing of others' is left, but only the creator may change what it did not add.
	Created   bool `json:"created,omitempty"`
	Inherited bool `json:"inherited,omitempty"`
	// Unreferenced says that the object never had an ownerReference to the owner, so that the lack of one is no sign of
	// orphan deletion.
	Unreferenced bool `json:"unreferenced,omitempty"`
	// Retain says that a release leaves the object. Only an exclusive claim can have it.
	Retain bool `json:"retain,omitempty"`
}

// Dependent names the object that a claim is on. Group and Kind are empty in an older claim, and for an object whose kind
// cannot be told.
type Dependent struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// DependentOf names an object.
func DependentOf(kind schema.GroupKind, key types.NamespacedName) Dependent {
	return Dependent{Group: kind.Group, Kind: kind.Kind, Namespace: key.Namespace, Name: key.Name}
}

func (d Dependent) matches(other Dependent) bool {
	kindsKnown := d.Kind != "" && other.Kind != ""
	if kindsKnown && (d.Group != other.Group || d.Kind != other.Kind) {
		return false
	}
	return d.Namespace == other.Namespace && d.Name == other.Name
}

// Anchor names a cluster-scoped object. The zero value is none.
type Anchor struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

type envelope struct {
	Format int `json:"format"`
	Claim
}

// ID stands for a manager and an owner. The UID is left out, so that an owner restored from a backup keeps its ID.
func ID(manager string, owner Owner) string {
	return Hash(manager, owner.Group, owner.Kind, owner.Namespace, owner.Name)
}

// Hash returns, in hex, the first 128 bits of the SHA-256 of the parts, each followed by a NUL.
func Hash(parts ...string) string {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(append(text, part...), 0)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func (c Claim) format() int {
	if c.Retain {
		return retainFormat
	}
	return format
}

// Decode reads the annotation that dependent has under key.
func Decode(key, text string, dependent Dependent) (Claim, error) {
	var stored envelope
	err := json.Unmarshal([]byte(text), &stored)
	if stored.Format == format {
		stored.Retain = false // format 1 has no such field, and ignores those that it does not know
	}
	switch c := stored.Claim; {
	case stored.Format > retainFormat:
		return Claim{}, fmt.Errorf("it has format %d, from a newer rbackit", stored.Format)
	case err != nil:
		return Claim{}, errors.New("it is not the JSON of a claim")
	case stored.Format != c.format() || !c.Complete():
		return Claim{}, errors.New("a field is missing or wrong")
	case key != c.Key():
		return Claim{}, errors.New("its key belongs to another manager or owner")
	case !c.matches(dependent):
		return Claim{}, ErrCopied
	default:
		return c, nil
	}
}

// Complete reports whether c has all that a claim needs.
func (c Claim) Complete() bool {
	namesHolder := c.Manager != "" && c.Owner.Kind != "" && c.Owner.Name != ""
	if !namesHolder || c.Name == "" {
		return false
	}
	if c.Retain {
		return c.Mode == Exclusive
	}
	return c.Mode == Exclusive || c.Mode == Shared || c.Mode == Contributor
}

// Stamp returns labels and annotations with an encoded claim in them. It writes into neither.
func Stamp(labels, annotations map[string]string, key, text, scopeHash string) (_, _ map[string]string, changed bool) {
	if annotations[key] == text && labels[key] == scopeHash && labels[OwnedLabel] == "true" {
		return labels, annotations, false
	}
	labels, _ = merge.Labels(labels, map[string]string{key: scopeHash, OwnedLabel: "true"})
	annotations, _ = merge.Annotations(annotations, map[string]string{key: text})
	return labels, annotations, true
}

// AppliedKey returns the key of the applied body's hash that goes with the claim under key.
func AppliedKey(key string) string { return AppliedPrefix + strings.TrimPrefix(key, Prefix) }

// Unstamp returns labels and annotations without the claim under key, and its hash. It writes into neither.
func Unstamp(labels, annotations map[string]string, key string) (_, _ map[string]string, changed bool) {
	_, labelled := labels[key]
	if _, annotated := annotations[key]; !labelled && !annotated {
		return labels, annotations, false
	}
	labels, annotations = maps.Clone(labels), maps.Clone(annotations)
	delete(labels, key)
	delete(annotations, key)
	delete(annotations, AppliedKey(key))
	if !Any(annotations) {
		delete(labels, OwnedLabel)
	}
	return labels, annotations, true
}

// Any reports whether annotations hold a claim, be it void or unreadable.
func Any(annotations map[string]string) bool {
	for key := range annotations {
		if strings.HasPrefix(key, Prefix) {
			return true
		}
	}
	return false
}

// All returns the readable claims among the annotations of dependent, by key.
func All(annotations map[string]string, dependent Dependent) map[string]Claim {
	claims := map[string]Claim{}
	for key, text := range annotations {
		if !strings.HasPrefix(key, Prefix) {
			continue
		}
		if c, err := Decode(key, text, dependent); err == nil {
			claims[key] = c
		}
	}
	return claims
}
