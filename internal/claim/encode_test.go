package claim

import (
	"encoding/json"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func marshal(t *testing.T, c Claim) string {
	text, err := json.Marshal(envelope{c.format(), c})
	require.NoError(t, err)
	return string(text)
}

// The random claims have every field, also one that Encode has yet to learn.
func TestAClaimIsEncodedAsEncodingJSONWould(t *testing.T) {
	assert.NoError(t, quick.CheckEqual(Claim.Encode, func(c Claim) string { return marshal(t, c) }, nil))
	claims := []Claim{{}, {Anchor: Anchor{Name: "a"}}, {Manager: "\u2028é"}}
	for c := range 256 {
		claims = append(claims, Claim{Scope: string([]byte{'a', byte(c)})})
	}
	for _, c := range claims {
		assert.Equal(t, marshal(t, c), c.Encode())
	}
}
