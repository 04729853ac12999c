package plan

import (
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// DigestKey is what to store on a Secret that has no key for its digest. Each new key rolls the pods that read the Secret.
type DigestKey struct {
	New    string
	Former FormerKey
}

// FormerKey is one that a Secret has had. Its author may have written it whole since, as kubectl replace does.
type FormerKey struct {
	UID types.UID
	Key string
}

// For returns the key for secret, which may be nil. Another Secret of the same name gets a new one: whoever has made that must not be
// able to test guesses at the values of the first.
func (k *DigestKey) For(secret client.Object) string {
	if secret != nil && secret.GetUID() != "" && secret.GetUID() == k.Former.UID {
		return k.Former.Key
	}
	return k.New
}

func hasDigestKey(annotations map[string]string) bool {
	return annotations[claim.DigestKeyAnnotation] != ""
}
