package expiring

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnEntryLastsForItsNewestLifetimeAndThenFreesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Map[string, int]
		assert.False(t, m.Has("renewed"))
		for _, key := range []string{"renewed", "expired", "deleted"} {
			m.Set(key, 1, time.Hour)
		}
		m.Delete("deleted")
		assert.False(t, m.Has("deleted"))

		<-time.After(30 * time.Minute) // on synctest's clock
		m.Set("renewed", 2, time.Hour)
		assert.True(t, m.Has("expired"))

		<-time.After(30 * time.Minute)
		value, _ := m.Get("renewed")
		assert.Equal(t, 2, value)
		assert.False(t, m.Has("expired"))

		m.Set("next", 3, time.Hour)
		assert.Len(t, m.entries, 2)
	})
}
