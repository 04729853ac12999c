// Package expiring is a map that forgets. Unlike apimachinery's cache.Expiring it is typed, and setting a key again takes
// no more memory, which matters for a key that is set on every reconcile and kept for a day.
package expiring

import (
	"sync"
	"time"
)

// Map is safe for concurrent use, and its zero value is ready. It has no goroutine: Set clears out what has expired.
type Map[K comparable, V any] struct {
	mu        sync.RWMutex
	entries   map[K]entry[V]
	nextSweep time.Time
}

type entry[V any] struct {
	value   V
	expires time.Time
}

// Get returns the value under key, unless that has expired.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e, ok := m.entries[key]; ok && time.Now().Before(e.expires) {
		return e.value, true
	}
	return value, false
}

// Has reports whether Get would find key.
func (m *Map[K, V]) Has(key K) bool {
	_, ok := m.Get(key)
	return ok
}

// Set keeps value under key for lifetime.
func (m *Map[K, V]) Set(key K, value V, lifetime time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if !now.Before(m.nextSweep) {
		kept := map[K]entry[V]{} // a map never gives its buckets back
		for key, e := range m.entries {
			if now.Before(e.expires) {
				kept[key] = e
			}
		}
		m.entries, m.nextSweep = kept, now.Add(time.Minute)
	}
	m.entries[key] = entry[V]{value: value, expires: now.Add(lifetime)}
}

// Delete forgets key.
func (m *Map[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
