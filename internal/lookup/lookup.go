// Package lookup compares lists as sets, in linear time, and without allocating when it finds nothing to report.
package lookup

import (
	"hash/maphash"
	"math/bits"
)

// Identity says which entries are the same. Entries that are the same must hash alike.
type Identity[T any] interface {
	Same(a, b T) bool
	Hash(seed maphash.Seed, entry T) uint64
}

// Absent returns the entries of want that have lacks, in order and without repeats.
func Absent[T any, I Identity[T]](have, want []T, id I) []T {
	// Lists are mostly stored in the order in which they are wanted, with others' entries in between.
	for i := 0; i < len(have) && len(want) > 0; i++ {
		if id.Same(have[i], want[0]) {
			want = want[1:]
		}
	}
	missing := positions(want, have, false, id)
	if len(missing) == 0 {
		return nil
	}
	absent := make([]T, 0, len(missing))
	seen, slots := table[T, I]{want, id, maphash.MakeSeed()}, make([]uint32, slotsFor(len(missing)))
	for _, i := range missing {
		if seen.insert(slots, i) {
			absent = append(absent, want[i])
		}
	}
	return absent
}

// Without returns a copy of list less every entry that is in unwanted, or list itself if there is none.
func Without[T any, I Identity[T]](list, unwanted []T, id I) (kept []T, changed bool) {
	found := positions(list, unwanted, true, id)
	if len(found) == 0 {
		return list, false
	}
	from := 0
	for _, i := range found {
		kept = append(kept, list[from:i]...)
		from = i + 1
	}
	return append(kept, list[from:]...), true
}

// Contains reports whether entry is in list.
func Contains[T any, I Identity[T]](list []T, entry T, id I) bool {
	for i := range list {
		if id.Same(list[i], entry) {
			return true
		}
	}
	return false
}

// positions returns the indexes of the entries of list that are in set, or of those that are not.
func positions[T any, I Identity[T]](list, set []T, inSet bool, id I) (found []int) {
	const scanIsFaster = 8
	if min(len(list), len(set)) > scanIsFaster {
		return hashedPositions(list, set, inSet, id)
	}
	for i := range list {
		if Contains(set, list[i], id) == inSet {
			found = append(found, i)
		}
	}
	return found
}

// hashedPositions is a function of its own so that short lists do not pay for its large stack frame.
//
//go:noinline
func hashedPositions[T any, I Identity[T]](list, set []T, inSet bool, id I) (found []int) {
	// Enough for any list that etcd stores by default, and the most that the compiler keeps on the stack.
	var stack [1 << 15]uint32
	var slots []uint32
	if size := slotsFor(len(set)); size <= len(stack) {
		slots = stack[:size]
	} else {
		slots = make([]uint32, size)
	}
	members := table[T, I]{set, id, maphash.MakeSeed()}
	for i := range set {
		members.insert(slots, i)
	}
	for i := range list {
		if (slots[members.find(slots, list[i])] != 0) == inSet {
			found = append(found, i)
		}
	}
	return found
}

// table is an open-addressing set of entries of list. Unlike a map it can live on the stack, as long as its slots
// are passed apart from what escapes. A slot holds an index into list plus one; zero is free.
type table[T any, I Identity[T]] struct {
	list []T
	id   I
	seed maphash.Seed
}

// slotsFor returns a power of two that n entries fill to three quarters at most.
func slotsFor(n int) int { return 1 << bits.Len(uint(n+n/3)) }

// find returns the slot that holds entry, or the free one where it belongs.
func (t *table[T, I]) find(slots []uint32, entry T) uint64 {
	mask := uint64(len(slots) - 1)
	slot := t.id.Hash(t.seed, entry) & mask
	for slots[slot] != 0 && !t.id.Same(t.list[slots[slot]-1], entry) {
		slot = (slot + 1) & mask
	}
	return slot
}

func (t *table[T, I]) insert(slots []uint32, i int) (added bool) {
	slot := t.find(slots, t.list[i])
	if slots[slot] != 0 {
		return false
	}
	slots[slot] = uint32(i + 1)
	return true
}
