package apply

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rbackit/rbackit/internal/kube"
)

func pathsOf(patch []kube.Operation) (paths []string) {
	for _, operation := range patch {
		paths = append(paths, operation.Path)
	}
	return paths
}

func TestOnlyADefaultOrTheFieldOfSomebodyWhoDisplacedOursIsASuspect(t *testing.T) {
	overwritten := func(name, value string) scene {
		return scene{sent: "type: A", stored: "type: B, " + name + ": " + value, theirs: "f:type: {}, f:" + name + ": {}"}
	}
	removed := scene{sent: "a: 1", stored: "extra: 1", theirs: "f:extra: {}"}
	nested := scene{sent: "inner: {type: A}", stored: "inner: {type: B, extra: 1}", ours: "f:inner: {f:type: {}}"}
	extra := []string{"/spec/extra"}
	for name, test := range map[string]struct {
		scene
		cause string
		isNew bool
		want  []string
	}{
		"a default":                      {scene: scene{sent: "type: A", stored: "type: B, extra: 1", ours: "f:type: {}"}, want: extra},
		"nothing of ours differs":        {scene: scene{sent: "type: A", stored: "type: A, extra: 1", ours: "f:type: {}"}},
		"what the apply removes itself":  {scene: scene{sent: "type: A", stored: "type: B, extra: 1", ours: "f:type: {}, f:extra: {}"}},
		"beside our own change":          {scene: scene{sent: "type: A", stored: "type: B, extra: 1", ours: "f:type: {}", theirs: "f:extra: {}"}},
		"beside an overwritten string":   {scene: overwritten("extra", "1"), isNew: true, want: extra},
		"beside an overwritten number":   {scene: scene{sent: "size: 1", stored: "size: 2, extra: 1", theirs: "f:size: {}, f:extra: {}"}},
		"beside a removed field":         {scene: removed, want: extra},
		"beside a field that is new":     {scene: removed, isNew: true},
		"beside a zero that was omitted": {scene: scene{sent: "a: false", stored: "extra: 1", ours: "f:a: {}", theirs: "f:extra: {}"}},
		"replicas":                       {scene: overwritten("replicas", "3")},
		"a map that holds limits":        {scene: overwritten("resources", "{limits: {cpu: 1}}")},
		"a list that holds limits":       {scene: overwritten("pools", "[{limits: {cpu: 1}}]")},
		"a keyed list":                   {scene: scene{sent: "a: 1", stored: "parts: [{name: x}]", theirs: `f:parts: {'k:{"name":"x"}': {}}`}},
		"the map is named":               {scene: nested, cause: "spec.inner", want: []string{"/spec/inner/extra"}},
		"its field is named":             {scene: nested, cause: "spec.inner.Extra", want: []string{"/spec/inner/extra"}},
		"its parent is named":            {scene: nested, cause: "spec", want: []string{"/spec/inner/extra"}},
		"its sibling is named":           {scene: nested, cause: "spec.other"},
		"something far below is named":   {scene: nested, cause: "spec.inner.other.field"},
	} {
		b, live := test.build(t, "example.com/v1", "Thing")
		var got []string
		for _, s := range suspectsOf(pairsOf(b.content, live), []metav1.StatusCause{{Field: test.cause}}, !test.isNew) {
			got = append(got, pathsOf(s.removals)...)
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestOnlyTheSuspectsThatAreInTheWayAreRemoved(t *testing.T) {
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Thing"}, "x", field.ErrorList{field.Forbidden(field.NewPath("spec"), "no")})
	denial := apierrors.NewBadRequest(`admission webhook "a.example.com" denied the request: no`)
	s := suspect{restore: []kube.Operation{{Path: "ours"}}, removals: []kube.Operation{{Path: "a"}, {Path: "b"}, {Path: "c"}}}
	for name, test := range map[string]struct {
		inTheWay []string
		refusal  error
		want     []string
	}{
		"none":                    {nil, invalid, nil},
		"one":                     {[]string{"b"}, invalid, []string{"ours", "b"}},
		"two":                     {[]string{"a", "c"}, invalid, []string{"ours", "a", "c"}},
		"one, and something else": {[]string{"a", "limits"}, invalid, nil},
		"one, by a policy":        {[]string{"b"}, denial, nil},
	} {
		patch, err := s.clear(func(trial []kube.Operation) (refusal, _ error) {
			if slices.ContainsFunc(test.inTheWay, func(path string) bool { return !slices.Contains(pathsOf(trial), path) }) {
				return test.refusal, nil
			}
			return nil, nil
		})
		require.NoError(t, err)
		assert.Equal(t, test.want, pathsOf(patch), name)
	}
}
