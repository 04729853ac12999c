package fields

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/lookup"
)

// mostSteps is the most operations spent on one field. The server takes 10,000 in a patch.
const mostSteps = 1500

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

type patch struct {
	operations []operation
	// cached says that the fields before are a cache's copy, from which a transform may have trimmed entries.
	cached bool
	// unsafe says that the patch could wipe such entries.
	unsafe bool
}

// Patch returns the JSON patch that turns before into after, or nil if they are alike. Its size follows the change, not
// the object. The server applies it to the given resourceVersion only: to another it answers 409, or 422 if a path is gone.
//
// If before is from a cache, the patch tests that a field which it adds is really absent. Where no test can protect what
// the cache may have trimmed, needsLive is true, and the patch must not be sent.
func Patch(before, after *Fields, version string, cached bool) (text []byte, needsLive bool) {
	p := patch{cached: cached, operations: []operation{{"replace", "/metadata/resourceVersion", encode(version)}}}
	patchMap(&p, "/metadata/labels", before.Labels, after.Labels, equal)
	patchMap(&p, "/metadata/annotations", before.Annotations, after.Annotations, equal)
	patchList(&p, "/metadata/ownerReferences", before.OwnerReferences, after.OwnerReferences, deepEqual)
	patchList(&p, "/metadata/finalizers", before.Finalizers, after.Finalizers, equal)
	p.subjects(before.Subjects, after.Subjects)
	patchList(&p, "/rules", before.Rules, after.Rules, lookup.RuleText{}.Same)
	patchValue(&p, "/aggregationRule", before.Aggregation, after.Aggregation)
	patchList(&p, "/secrets", before.Secrets, after.Secrets, deepEqual)
	patchList(&p, "/imagePullSecrets", before.PullSecrets, after.PullSecrets, deepEqual)
	patchValue(&p, "/automountServiceAccountToken", before.Automount, after.Automount)
	patchMap(&p, "/data", before.Text, after.Text, equal)
	patchMap(&p, "/binaryData", before.Binary, after.Binary, bytes.Equal)
	patchMap(&p, "/data", before.SecretData, after.SecretData, bytes.Equal)
	patchValue(&p, "/immutable", before.Immutable, after.Immutable)
	if len(p.operations) == 1 {
		return nil, false
	}
	return encode(p.operations), p.cached && p.unsafe
}

func (p *patch) add(path string, value json.RawMessage) {
	p.operations = append(p.operations, operation{"add", path, value})
}

func (p *patch) remove(path string) {
	p.operations = append(p.operations, operation{Op: "remove", Path: path})
}

// expectEmpty guards the adding of a whole field. One that is empty but not nil may be stored as absent, null or empty,
// and a test can ask for only one of these.
func (p *patch) expectEmpty(path string, isNil bool) {
	if !isNil {
		p.unsafe = true
	} else if p.cached {
		p.operations = append(p.operations, operation{"test", path, json.RawMessage("null")})
	}
}

func (p *patch) subjects(before, after []rbacv1.Subject) {
	var gone []int
	rest := after
	for i := range before {
		if len(rest) > 0 && before[i] == rest[0] {
			rest = rest[1:]
		} else {
			gone = append(gone, i)
		}
	}
	if steps := len(gone) + len(rest); len(before) == 0 || steps > min(len(after), mostSteps) {
		patchList(p, "/subjects", before, after, func(a, b rbacv1.Subject) bool { return a == b })
		return
	}
	for _, i := range slices.Backward(gone) {
		p.remove("/subjects/" + strconv.Itoa(i))
	}
	for _, s := range rest {
		p.add("/subjects/-", encode(s))
	}
}

// Pointer returns the JSON pointer to a key of the map at parent.
func Pointer(parent, key string) string {
	return parent + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func patchMap[V string | []byte](p *patch, path string, before, after map[string]V, same func(a, b V) bool) {
	var steps patch
	walkMap(before, after, same, func(key string, action Action) {
		pointer := Pointer(path, key)
		switch value := after[key]; {
		case action == Removed:
			steps.remove(pointer)
		case len(value) == 0:
			steps.add(pointer, encode("")) // nil bytes would be null
		default:
			steps.add(pointer, encode(value))
		}
	})
	if len(steps.operations) > 0 && len(before) == 0 {
		p.expectEmpty(path, before == nil)
		p.add(path, json.RawMessage("{}"))
	}
	if len(steps.operations) > mostSteps {
		p.unsafe = true
		p.add(path, encode(after))
	} else {
		p.operations = append(p.operations, steps.operations...)
	}
}

func patchList[T any](p *patch, path string, before, after []T, same func(a, b T) bool) {
	switch {
	case slices.EqualFunc(before, after, same):
	case len(after) == 0:
		p.remove(path)
	case len(before) == 0:
		p.expectEmpty(path, before == nil)
		fallthrough
	default:
		p.add(path, encode(after))
	}
}

func patchValue[T any](p *patch, path string, before, after *T) {
	switch {
	case before == after || deepEqual(before, after):
	case after == nil:
		p.remove(path)
	default:
		p.add(path, encode(after))
	}
}

// encode leaves <, > and & as they are. Escaped, they take six bytes each, and a ConfigMap of XML would exceed the
// server's limit on a request.
func encode[T any](value T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // API types always marshal
	return bytes.TrimSpace(text.Bytes())
}
