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

type patch []operation

// Patch returns the JSON patch that turns before into after, or nil if they are alike. Its size follows the change, not
// the object. The server applies it to the given resourceVersion only: to another it answers 409, or 422 if a path is gone.
func Patch(before, after *Fields, version string) []byte {
	p := patch{{"replace", "/metadata/resourceVersion", encode(version)}}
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
	if len(p) == 1 {
		return nil
	}
	return encode(p)
}

func (p *patch) add(path string, value json.RawMessage) {
	*p = append(*p, operation{"add", path, value})
}

func (p *patch) remove(path string) { *p = append(*p, operation{Op: "remove", Path: path}) }

// expectAbsent guards the adding of a whole field. A cache's transform may have hidden what is there.
func (p *patch) expectAbsent(path string) {
	*p = append(*p, operation{"test", path, json.RawMessage("null")})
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

func patchMap[V string | []byte](p *patch, path string, before, after map[string]V, same func(a, b V) bool) {
	var steps patch
	walkMap(before, after, same, func(key string, action Action) {
		pointer := path + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
		switch value := after[key]; {
		case action == Removed:
			steps.remove(pointer)
		case len(value) == 0:
			steps.add(pointer, encode("")) // nil bytes would be null
		default:
			steps.add(pointer, encode(value))
		}
	})
	if len(steps) > 0 && len(before) == 0 {
		p.expectAbsent(path)
		p.add(path, json.RawMessage("{}"))
	}
	if len(steps) > mostSteps {
		p.add(path, encode(after))
	} else {
		*p = append(*p, steps...)
	}
}

func patchList[T any](p *patch, path string, before, after []T, same func(a, b T) bool) {
	switch {
	case slices.EqualFunc(before, after, same):
	case len(after) == 0:
		p.remove(path)
	case len(before) == 0:
		p.expectAbsent(path)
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

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // API types always marshal
	return text
}
