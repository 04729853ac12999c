package faults_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

const (
	keeperPrefix = "keeper"
	// afar ends the name of a keeper's, deployer's or steward's object that is in the actors' namespace, where no ownerReference reaches.
	afar = "-afar"
	// heirloom is in the name of a Secret that has had Retain from its first write.
	heirloom = "-heirloom"
	// certificate is an ordinary key that every keeper's Secret wants. Its value changes, and a release must leave it.
	certificate = "certificate"
)

// generatedKeys are given to InitialData. There are two, so that replicas race in patches as well as in creates.
func generatedKeys() []string { return []string{"password", "salt"} }

// keyring is what a keeper wants.
type keyring [5]holding

// Indexes into a keyring.
const (
	thePassword = iota // InitialData and Disposable, until it gains Retain
	theKey             // InitialData and Retain
	theArchive         // Retain, in the other namespace
	theGrant           // a RoleBinding
	theStray           // outside InNamespaces
)

// holding is one member of a keyring.
type holding struct {
	at                                 place
	wanted, generated, retained, exact bool
	// revision is the value of a Secret's certificate, and picks a binding's subject.
	revision int
}

// newKeyring names after the owner what goes with it, or the garbage collector would race with the next owner's Sync.
func (k *keeper) newKeyring(owner string) keyring {
	return keyring{
		thePassword: {at: place{"Secret", owner}, wanted: true, generated: true},
		theKey:      {at: place{"Secret", k.name + heirloom}, wanted: true, generated: true, retained: true},
		theArchive:  {at: place{"Secret", k.name + heirloom + afar}, retained: true},
		theGrant:    {at: place{"RoleBinding", owner}, wanted: true},
		theStray:    {at: place{"Secret", tenantPrefix + "-" + k.name}},
	}
}

func (k *keeper) editedKeyring() keyring {
	ring := k.ring
	for i := range ring {
		if h := &ring[i]; k.chance(2) {
			h.wanted, h.revision = !k.chance(3), k.random.IntN(3)
			h.exact = i != theGrant && k.chance(3)
		}
	}
	ring[theStray].wanted = k.chance(10)
	ring[thePassword].retained = ring[thePassword].retained || k.chance(8)
	return ring
}

// members leaves out the stray, which is never stored.
func (k *keeper) members() []holding { return k.ring[:theStray] }

// setOf builds the Set of a turn. Recreate is a default, which InitialData and Retain must override.
func (k *keeper) setOf(t *turn, rbac *ensure.Ensurer, owner client.Object) *ensure.Set {
	set := rbac.For(owner, ensure.Recreate(), k.maybe(3, ensure.Anchor(k.anchor)),
		only(t.edition != original, ensure.AdoptControlled(&corev1.Secret{}))).Scope(t.edition.scope)
	t.desired = map[place]client.Object{}
	for _, h := range k.ring {
		if !h.wanted {
			continue
		}
		t.desired[h.at] = k.desired(t, h)
		inherited := strings.Contains(h.at.name, heirloom) // it was retained for an owner of another name
		set.Add(t.desired[h.at], only(h.generated, ensure.InitialData(generatedKeys()...)), only(h.exact, ensure.Exact()),
			only(h.retained, ensure.Retain()), only(h.generated && !h.retained, ensure.Disposable()), only(inherited, ensure.WhenForeign(ensure.Adopt)))
	}
	return set
}

// desired has a fresh value for each generated key or, while the faults last, sometimes none.
func (k *keeper) desired(t *turn, h holding) client.Object {
	revision := fmt.Sprint(k.name, "-", h.revision)
	if t.dry {
		revision = "dry"
	}
	if h.at.kind == "RoleBinding" {
		return k.filled(h.at, "view", revision)
	}
	secret := k.blank(h.at).(*corev1.Secret)
	secret.Data = map[string][]byte{certificate: []byte(revision)}
	for _, key := range generatedKeys() {
		if h.generated && (k.calm.Load() || k.chance(2)) {
			secret.Data[key] = fmt.Append(nil, revision, "-", k.random.Uint64())
		}
	}
	if t.retyped && k.stored[h.at] != nil {
		secret.Type = "example.com/other"
	}
	return secret
}

func dataOf(obj client.Object) map[string][]byte {
	if secret, ok := obj.(*corev1.Secret); ok {
		return secret.Data
	}
	return nil
}
