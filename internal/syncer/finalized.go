package syncer

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// Each object that a Finalize deletes enqueues its owner again, and another finalizer may keep that owner for long. So a Finalize
// that has left nothing is remembered, and is not repeated until there is a sign that the owner may hold something again. That is
// only for an owner that is being deleted or has gone: any replica may write for one that lives.

// cleanUpLifetime is less than the time for which the writer remembers a write, since such a write is one of those signs.
const cleanUpLifetime = 4 * time.Minute

// cleanUps is the Finalize calls for one owner's name since the last sign.
type cleanUps struct {
	mu   sync.Mutex
	done []cleanUp
}

// cleanUp is a Finalize, with all that decides what it finds.
type cleanUp struct {
	uid   types.UID
	reach reach
}

// reach is what a Finalize looks for. A Trust policy cannot be compared, so its Ensurer and its scope stand for it.
type reach struct {
	ensurer weak.Pointer[Coverage]
	// kindLists counts those of the family, which only grow.
	kindLists int
	options   string
}

func (sy *Syncer) cleanUpOf(h *plan.Holder, o *Options, scope string, covered *Coverage) cleanUp {
	var options strings.Builder
	fmt.Fprintf(&options, "%q %v %t %t", scope, o.Adopt, o.Trust != nil, o.WithoutFinalizer)
	for _, obj := range o.AdoptControlled {
		fmt.Fprintf(&options, " %T%v", obj, obj.GetObjectKind().GroupVersionKind())
	}
	for _, former := range h.Formers {
		options.WriteString(" " + former.ClaimKey)
	}
	return cleanUp{h.Owner.UID, reach{weak.Make(covered), sy.Family.countKindLists(), options.String()}}
}

// cleanUpsOf must be called before the lists of a Finalize, so that a sign which comes meanwhile is not lost.
func (sy *Syncer) cleanUpsOf(h *plan.Holder) *cleanUps {
	earlier, ok := sy.cleanUps.Get(h.ClaimKey)
	if !ok {
		earlier = &cleanUps{}
		sy.cleanUps.Set(h.ClaimKey, earlier, cleanUpLifetime)
	}
	return earlier
}

func (c *cleanUps) add(done cleanUp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done = append(c.done, done)
}

// include reports whether an earlier Finalize has done all that next would. A copy without a UID names an owner that has gone.
func (c *cleanUps) include(next cleanUp) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.done, func(done cleanUp) bool {
		isSameOwner := next.uid == "" || next.uid == done.uid
		return isSameOwner && next.reach == done.reach
	})
}

// isGoing reports whether a copy is of an owner that is being deleted, or only names one that has gone.
func isGoing(owner client.Object) bool {
	return owner.GetDeletionTimestamp() != nil || !object.IsLiveCopy(owner)
}

// mayHoldAgain reports the signs that a Finalize finds itself: a write for the owner, or the finalizer on a copy that cannot be
// told from an earlier owner, as on the fake client.
func (sy *Syncer) mayHoldAgain(h *plan.Holder, owner client.Object) bool {
	for range sy.writer.Tagged(inventory.TagOf(h)) {
		return true
	}
	return h.Owner.UID == "" && len(owner.GetFinalizers()) > 0
}

// NoteClaims is for an object that a watch has shown. Its owners hold something, whoever has written that.
func (sy *Syncer) NoteClaims(obj client.Object) {
	for key := range obj.GetAnnotations() {
		if strings.HasPrefix(key, claim.Prefix) && sy.cleanUps.Has(key) {
			sy.cleanUps.Delete(key)
		}
	}
}
