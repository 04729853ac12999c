package apply

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type endpoint struct {
	Host string `json:"host"`
}

type part struct {
	Name     string   `json:"name"`
	Endpoint endpoint `json:"endpoint,omitempty"`
}

type Inlined struct {
	Timeout metav1.Duration `json:"timeout,omitempty"`
}

type thing struct {
	client.Object `json:"-"`
	Spec          struct {
		Inlined  `json:",inline"`
		Optional endpoint        `json:"optional,omitempty"`
		Required endpoint        `json:"required"`
		Pointer  *endpoint       `json:"pointer,omitempty"`
		Parts    []part          `json:"parts"`
		ByName   map[string]part `json:"byName"`
	} `json:"spec"`
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestOnlyAZeroStructWithOmitemptyIsUnsaid(t *testing.T) {
	desired := &thing{}
	desired.Spec.Pointer, desired.Spec.ByName = &endpoint{}, map[string]part{"a": {}}
	desired.Spec.Parts = []part{{Name: "a"}, {Name: "b", Endpoint: endpoint{"h"}}}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	require.NoError(t, err)
	assert.JSONEq(t, `{"spec": {"required": {"host": ""}, "pointer": {"host": ""}, "byName": {"a": {"name": ""}},
		"parts": [{"name": "a"}, {"name": "b", "endpoint": {"host": "h"}}]}}`, asJSON(t, withoutZeroStructs(desired, content)))
}

func TestWhatIsUnsaidIsSentUnlessAnotherManagerHasSetIt(t *testing.T) {
	const blank, filled = `parts: [{name: a, endpoint: {host: ""}}]`, "parts: [{name: a, endpoint: {host: h}}]"
	const keyed = `f:parts: {'k:{"name":"a"}': {.: {}, f:name: {}}}`
	for name, test := range map[string]struct {
		scene
		want string
	}{
		"nobody has":        {scene{stored: filled, ours: keyed}, `[{"name": "a", "endpoint": {"host": ""}}]`},
		"in a keyed list":   {scene{stored: filled, ours: keyed, theirs: `f:parts: {'k:{"name":"a"}': {f:endpoint: {f:host: {}}}}`}, `[{"name": "a", "endpoint": {}}]`},
		"in an atomic list": {scene{stored: filled, theirs: "f:parts: {}"}, `[{"name": "a", "endpoint": {"host": "h"}}]`},
		"in a list that is not ours any more": {
			scene{stored: "parts: [{name: b, endpoint: {host: h}}]", theirs: "f:parts: {}"}, `[{"name": "a", "endpoint": {"host": ""}}]`,
		},
	} {
		test.sent = blank
		b, live := test.build(t, "example.com/v1", "Thing")
		said, _ := scene{sent: "parts: [{name: a}]"}.build(t, "example.com/v1", "Thing")
		b.said = said.content
		assert.JSONEq(t, test.want, asJSON(t, valueAt(b.contentFor(live), "spec", "parts")), name)
	}
}
