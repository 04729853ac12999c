package ownwrites

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rbackit/rbackit/internal/kinds"
)

func TestACacheIsTrustedOnceItHasSeenAllThatIsRemembered(t *testing.T) {
	var key kinds.Key
	write := func(m *Memory, base, stored string) {
		m.Sending(key, base)
		m.Stored(key, stored)
	}
	lose := func(m *Memory, base string) {
		m.Sending(key, base)
		m.Lost(key, base)
	}
	for name, test := range map[string]struct {
		history func(*Memory)
		trusted []string
	}{
		"nothing":                  {func(*Memory) {}, []string{"", "9", "10", "11"}},
		"a write in flight":        {func(m *Memory) { m.Sending(key, "9") }, nil},
		"a create":                 {func(m *Memory) { write(m, "", "10") }, []string{"10", "11"}},
		"a delete":                 {func(m *Memory) { write(m, "10", "") }, []string{"", "11"}},
		"a refused create":         {func(m *Memory) { m.Sending(key, ""); m.Idle(key) }, []string{"", "9", "10", "11"}},
		"a lost write":             {func(m *Memory) { lose(m, "9") }, nil},
		"one that may yet land":    {func(m *Memory) { lose(m, "9"); m.Read(key, "9") }, nil},
		"a refusal after it":       {func(m *Memory) { lose(m, "9"); m.Sending(key, "9"); m.Idle(key) }, nil},
		"one that cannot any more": {func(m *Memory) { lose(m, "9"); m.Read(key, "10") }, []string{"10", "11"}},
		"a lost delete that did":   {func(m *Memory) { lose(m, "10"); m.Read(key, "") }, []string{"", "11"}},
		"versions that start anew": {func(m *Memory) { write(m, "10", ""); write(m, "", "9") }, []string{"11"}},
		"unfinished business":      {func(m *Memory) { write(m, "", "10"); m.Unsettled(key, true) }, nil},
		"finished business":        {func(m *Memory) { m.Unsettled(key, true); m.Unsettled(key, false) }, []string{"", "9", "10", "11"}},
		"an opaque version":        {func(m *Memory) { write(m, "", "abc") }, nil},
	} {
		var m Memory
		test.history(&m)
		var trusted []string
		for _, version := range []string{"", "9", "10", "11"} {
			if m.Trusts(key, version) {
				trusted = append(trusted, version)
			}
		}
		assert.Equal(t, test.trusted, trusted, name)
	}
}

func TestMarksExpireWithoutBeingAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pass := func(d time.Duration) { // on synctest's clock
			<-time.After(d)
			synctest.Wait()
		}
		var m Memory
		var written, reread, inFlight kinds.Key
		reread.Object.Name, inFlight.Object.Name = "reread", "in flight"
		m.Tag(written, "set")
		m.Read(reread, "5")
		m.Sending(inFlight, "1")
		pass(lifetime / 2)
		m.Stored(written, "5")
		m.Read(reread, "5")

		pass(lifetime / 2)
		assert.True(t, m.Trusts(reread, "4"), "reading the same again does not prolong a mark")
		assert.False(t, m.Trusts(written, "4"))
		assert.False(t, m.Trusts(inFlight, "1"))
		assert.Equal(t, []kinds.Key{written}, slices.Collect(m.Tagged("set")))

		m.Idle(inFlight)
		pass(lifetime / 2)
		m.mu.RLock() // to the race detector, a timer that fires later is not ordered after this read
		assert.Empty(t, m.tagged)
		m.mu.RUnlock()
		pass(lifetime / 2)
		assert.Nil(t, m.marks)
	})
}
