package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnImageChangesUnlessOnlyAdmissionHasAddedToIt(t *testing.T) {
	for _, test := range []struct {
		sent, stored string
		changes      bool
	}{
		{"app:1", "app:1", false},
		{"app:1", "mirror.example.com:5000/app:1", false},
		{"app:1", "mirror/app:1@sha256:0", false},
		{"app:1", "app:latest", true},
		{"app:1", "app:10", true},
		{"app:1", "webapp:1", true},
		{"app", "app:1", true},
		{"app", "app@sha256:0", true},
		{"example.com:5000/app", "example.com:5000/app@sha256:0", true},
	} {
		p := pair{sent: map[string]any{"image": test.sent}, stored: map[string]any{"image": test.stored}}
		assert.Equal(t, test.changes, changesImage(p), "%s over %s", test.sent, test.stored)
	}
}

func TestAFamilyPolicyIsSentOnlyIfItsSourceChanges(t *testing.T) {
	const dual, owned = "ipFamilyPolicy: PreferDualStack", "f:ipFamilyPolicy: {}"
	for name, test := range map[string]struct {
		scene
		want string
	}{
		"it is dropped":          {scene{stored: dual, ours: owned}, "SingleStack"},
		"a selector is dropped":  {scene{sent: "clusterIP: None", stored: "clusterIP: None, selector: {a: b}, ipFamilyPolicy: SingleStack"}, "RequireDualStack"},
		"admission has set it":   {scene: scene{stored: dual}},
		"another has set it too": {scene: scene{stored: dual, ours: owned, theirs: owned}},
		"two families are named": {scene: scene{sent: "ipFamilies: [IPv4, IPv6]", stored: dual, ours: owned}},
		"it has no addresses":    {scene: scene{sent: "type: ExternalName", stored: dual, ours: owned}},
	} {
		b, live := test.build(t, "v1", "Service")
		content := b.contentFor(live)
		require.NoError(t, b.rederive(content, live), name)
		assert.Equal(t, test.want, asText(valueAt(content, "spec", "ipFamilyPolicy")), name)
	}
}

func TestAServiceNeitherGainsNorLosesItsAddress(t *testing.T) {
	const headless, owned = "clusterIP: None", "f:clusterIP: {}"
	for name, test := range map[string]struct {
		scene
		immutable bool
	}{
		"None is dropped":             {scene{stored: headless, ours: owned}, true},
		"None is added":               {scene{sent: headless, stored: "clusterIP: 10.0.0.1"}, true},
		"None moves to clusterIPs":    {scene{sent: "clusterIPs: [None]", stored: headless, ours: owned}, false},
		"admission has set None":      {scene{stored: headless}, false},
		"it becomes an external name": {scene{sent: "type: ExternalName", stored: headless, ours: owned}, false},
		"it was an external name":     {scene{sent: headless, stored: "type: ExternalName"}, false},
	} {
		b, live := test.build(t, "v1", "Service")
		assert.Equal(t, test.immutable, b.rederive(b.contentFor(live), live) != nil || b.checkHeadless(live) != nil, name)
	}
}

func TestAVolumeWithoutASourceIsSentAsAnEmptyDirThatWeOwn(t *testing.T) {
	volumes := func(list string) *body {
		b, _ := scene{sent: "template: {spec: {volumes: [" + list + "]}}"}.build(t, "apps/v1", "StatefulSet")
		return b
	}
	bare, spelt := volumes("{name: a}, {name: b, secret: {}}"), volumes("{name: a, emptyDir: {}}, {name: b, secret: {}}")
	assert.Equal(t, spelt.content, bare.content)
	assert.NotEqual(t, spelt.hash, bare.hash, "which is of what the caller said, as in earlier releases")
}
