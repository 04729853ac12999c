package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

func forEachDataMap(t *testing.T, test func(s *slot, holding func(strs) client.Object)) {
	for name, holding := range map[string]func(strs) client.Object{"Secret": secret, "data": configMap, "binaryData": binaryConfigMap} {
		t.Run(name, func(t *testing.T) { test(emptySlot(t, holding(nil)), holding) })
	}
}

func TestInitialDataIsWrittenOnceAndStaysWhileItIsNamed(t *testing.T) {
	forEachDataMap(t, func(s *slot, holding func(strs) client.Object) {
		generated := initialData("password", "token")
		for _, step := range []struct {
			desired strs
			opts    []option
			op      plan.Op
			stored  strs
		}{
			{strs{"password": "1", "user": "a"}, []option{generated}, plan.Write, strs{"password": "1", "user": "a"}},
			{strs{"password": "2", "user": "a"}, []option{generated}, plan.None, strs{"password": "1", "user": "a"}},
			{strs{"user": "a"}, []option{generated, exact}, plan.None, strs{"password": "1", "user": "a"}},
			{strs{"password": "3", "token": "3", "user": "b"}, []option{generated}, plan.Write, strs{"password": "1", "token": "3", "user": "b"}},
			{nil, []option{initialData("password")}, plan.Write, strs{"password": "1"}},
			{strs{"password": "4"}, nil, plan.Write, strs{"password": "4"}},
		} {
			s.expect(step.op, s.ensure(member("me"), holding(step.desired), step.opts...))
			require.Equal(s, step.stored, s.entries())
		}
	})
}

func TestInitialDataIsNeverWrittenOnACopyThatMayHideIt(t *testing.T) {
	forEachDataMap(t, func(s *slot, holding func(strs) client.Object) {
		desired := holding(strs{"password": "2", "user": "b"})
		s.live = holding(strs{"user": "a"})
		assert.True(s, s.ensure(ownerless("operator"), desired, initialData("password")).NeedsLive)

		s.live = holding(strs{"password": "1", "user": "a"})
		assert.False(s, s.ensure(ownerless("operator"), desired, initialData("password")).NeedsLive)
		assert.Equal(s, strs{"password": "1", "user": "b"}, s.entries())
	})
}

func TestInitialDataStaysInTheMapThatItIsIn(t *testing.T) {
	for _, test := range []struct{ stored, desired client.Object }{
		{configMap(strs{"key": "1"}), binaryConfigMap(strs{"key": "2"})},
		{binaryConfigMap(strs{"key": "1"}), configMap(strs{"key": "2"})},
	} {
		s, given := slotWith(t, test.stored), object.Copy(test.desired)
		s.expect(plan.None, s.ensure(ownerless("operator"), test.desired, initialData("key")))
		assert.Equal(t, given, test.desired)
	}
}
