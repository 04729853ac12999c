// Package ownwrites remembers recent writes, to tell whether a cache may still be behind them.
//
// A version is a resourceVersion; the empty one stands for "no such object". For one key, all methods but Trusts and
// Tagged must be called in the order in which the server answered.
package ownwrites

import (
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/kinds"
)

// lifetime is how long a cache is given to catch up. A mark is not dropped sooner when one has: a process may read
// through several caches, and a reader may still hold an older object.
const lifetime = 5 * time.Minute

// Memory is safe for concurrent use. Its zero value is ready.
type Memory struct {
	mu     sync.RWMutex
	marks  map[kinds.Key]*mark
	tagged map[string]sets.Set[kinds.Key]
}

type mark struct {
	version string // the newest that is known to have existed
	gone    bool   // that version has been deleted
	sending bool
	// unsettled says that the worker has unfinished business, so that no call may be answered from the cache.
	unsettled bool
	// reusedUpTo is set if versions started again when the object was made anew, as they do on the fake client. Up to
	// this one, a version does not tell the new object from the old.
	reusedUpTo string
	// A write whose optimistic lock is the version lostOn got no answer. It may land until the object leaves that version.
	lost   bool
	lostOn string

	tags    []string
	expires time.Time
	timer   *time.Timer
}

// Trusts reports whether a cache that shows this version has seen all that is remembered of the object.
func (m *Memory) Trusts(key kinds.Key, version string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	mk := m.marks[key]
	switch {
	case mk == nil:
		return true
	case mk.sending || mk.lost || mk.unsettled:
		return false
	case mk.version == "":
		return true
	case version == "":
		return mk.gone
	case mk.reusedUpTo != "" && !isNewer(version, mk.reusedUpTo):
		return false
	case version == mk.version:
		return !mk.gone
	}
	return isNewer(version, mk.version)
}

func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

// Unsettled sets whether the cache is distrusted whatever it shows.
func (m *Memory) Unsettled(key kinds.Key, unsettled bool) {
	m.update(key, func(mk *mark) bool {
		mk.unsettled = unsettled
		return unsettled
	})
}

// Sending marks key before a write on the version base, if that is known, goes out. Stored, Idle or Lost must follow.
func (m *Memory) Sending(key kinds.Key, base string) {
	m.update(key, func(mk *mark) bool {
		mk.sending = true
		if base != "" {
			mk.version, mk.gone = base, false
		}
		return base != ""
	})
}

// Stored notes that the write led to version.
func (m *Memory) Stored(key kinds.Key, version string) {
	m.update(key, func(mk *mark) bool {
		mk.sending, mk.lost = false, false
		mk.see(version)
		return true
	})
}

// Idle notes that the write was refused or never sent.
func (m *Memory) Idle(key kinds.Key) {
	m.update(key, func(mk *mark) bool {
		mk.sending = false
		return false
	})
}

// Lost notes that the write, which was on the version base, may have landed or may yet.
func (m *Memory) Lost(key kinds.Key, base string) {
	m.update(key, func(mk *mark) bool {
		mk.sending, mk.lost, mk.lostOn = false, true, base
		return true
	})
}

// Read notes what a live read showed: what a caller was told must not be taken back by an older cache.
func (m *Memory) Read(key kinds.Key, version string) {
	m.update(key, func(mk *mark) bool {
		mk.lost = mk.lost && version == mk.lostOn
		before := *mk
		mk.see(version)
		return mk.version != before.version || mk.gone != before.gone
	})
}

func (mk *mark) see(version string) {
	madeAnew := mk.gone && version != "" && mk.version != ""
	startsAgain := madeAnew && !isNewer(version, mk.version)
	if startsAgain && !isNewer(mk.reusedUpTo, mk.version) {
		mk.reusedUpTo = mk.version
	}
	mk.gone = version == ""
	if !mk.gone {
		mk.version = version
	}
}

// Tag lists key under tag for as long as it is marked.
func (m *Memory) Tag(key kinds.Key, tag string) {
	m.update(key, func(mk *mark) bool {
		if m.tagged[tag].Has(key) {
			return false
		}
		if m.tagged[tag] == nil {
			m.tagged[tag] = sets.New[kinds.Key]()
		}
		m.tagged[tag].Insert(key)
		mk.tags = append(mk.tags, tag)
		return true
	})
}

// Untag takes key off every list whose tag begins with prefix.
func (m *Memory) Untag(key kinds.Key, prefix string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mk := m.marks[key]; mk != nil {
		mk.tags = slices.DeleteFunc(mk.tags, func(tag string) bool {
			matches := strings.HasPrefix(tag, prefix)
			if matches {
				m.unlist(key, tag)
			}
			return matches
		})
	}
}

// Tagged yields the keys under tag, in no order. It holds the read lock meanwhile, so the loop must not call the Memory.
func (m *Memory) Tagged(tag string) iter.Seq[kinds.Key] {
	return func(yield func(kinds.Key) bool) {
		m.mu.RLock()
		defer m.mu.RUnlock()
		for key := range m.tagged[tag] {
			if !yield(key) {
				return
			}
		}
	}
}

func (m *Memory) unlist(key kinds.Key, tag string) {
	if m.tagged[tag].Delete(key).Len() == 0 {
		delete(m.tagged, tag)
	}
}

// update changes the mark of key, which it makes if need be. If change reports news, the mark's lifetime starts again.
func (m *Memory) update(key kinds.Key, change func(*mark) (news bool)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.marks == nil {
		m.marks, m.tagged = map[kinds.Key]*mark{}, map[string]sets.Set[kinds.Key]{}
	}
	mk := m.marks[key]
	if mk == nil {
		mk = &mark{expires: time.Now().Add(lifetime)}
		mk.timer = time.AfterFunc(lifetime, func() { m.expire(key) })
		m.marks[key] = mk
	}
	if change(mk) {
		mk.expires = time.Now().Add(lifetime)
	}
}

func (m *Memory) expire(key kinds.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	mk := m.marks[key]
	if mk.sending {
		mk.expires = time.Now().Add(lifetime)
	}
	if left := time.Until(mk.expires); left > 0 {
		mk.timer.Reset(left)
		return
	}
	for _, tag := range mk.tags {
		m.unlist(key, tag)
	}
	delete(m.marks, key)
	if len(m.marks) == 0 {
		m.marks, m.tagged = nil, nil // an emptied map keeps its buckets
	}
}
