package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheItemsOfAListThatIsOwnedWholeAreComparedInCustomResourcesAlone(t *testing.T) {
	for version, drift := range map[string][]string{
		"v1":                           nil,
		"networking.k8s.io/v1":         nil,
		"gateway.networking.k8s.io/v1": {"spec.list"},
		"example.com/v1":               {"spec.list"},
	} {
		b, live := scene{sent: "list: [1000m]", stored: `list: ["1"]`, ours: "f:list: {}"}.build(t, version, "Thing")
		assert.Equal(t, drift, b.drift(live), version)
	}
}

func TestAnEmptyListOfACustomResourceMustBeStoredThoughNobodyOwnsIt(t *testing.T) {
	for stored, drift := range map[string][]string{
		"size: 1, groups: {only: []}":   nil,
		"size: 1, groups: {only: null}": {"spec.groups"},
		"size: 1":                       {"spec.groups"},
	} {
		b, live := scene{sent: "size: 1, groups: {only: []}", stored: stored, ours: "f:size: {}"}.build(t, "example.com/v1", "Thing")
		assert.Equal(t, drift, b.drift(live), stored)
	}
}
