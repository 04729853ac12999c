package ensure_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// seededRound is one object's life in a seeded test. All that it does follows from its kind and its seed, which are in the
// name of the subtest: -run with that name replays it.
type seededRound struct {
	*applyWorld
	generator
	random *rand.Rand
	name   string
	typed  bool
}

// playRounds plays rounds of every kind, typed and Unstructured in turn. Each of the outcomes must occur in some round.
func playRounds(t *testing.T, rounds int, play func(*seededRound) string, outcomes ...string) {
	t.Parallel()
	var mutex sync.Mutex
	var played []string
	planned := 0
	for _, g := range readGenerators(t) {
		seeds := rounds
		if g.Kind == "Namespace" { // it has few choices, and is too costly to delete
			seeds = min(rounds, 4)
		}
		planned += seeds
		t.Run(g.Kind, func(t *testing.T) {
			w := newApplyWorld(t)
			for seed := range seeds {
				t.Run("seed="+strconv.Itoa(seed), func(t *testing.T) {
					outcome := play(newSeededRound(t, w, g, seed))
					mutex.Lock()
					defer mutex.Unlock()
					played = append(played, outcome)
				})
			}
		})
	}
	t.Cleanup(func() {
		if len(played) == planned { // not so in a replay
			assert.Subset(t, played, outcomes)
		}
	})
}

func newSeededRound(t *testing.T, shared *applyWorld, g generator, seed int) *seededRound {
	own := *shared.world
	own.T = t
	kind := fnv.New64a()
	_, _ = kind.Write([]byte(g.Kind))
	r := &seededRound{
		applyWorld: &applyWorld{world: &own, parent: shared.parent},
		generator:  g,
		random:     rand.New(rand.NewPCG(uint64(seed), kind.Sum64())),
		name:       fmt.Sprintf("%s-seed-%d", own.ns, seed),
		typed:      seed%2 == 0,
	}
	r.restart()
	r.Logf("seed %d, typed: %t", seed, r.typed)
	if g.Kind != "Namespace" {
		// The server has only some 250 addresses for Services.
		t.Cleanup(func() {
			assert.NoError(t, client.IgnoreNotFound(server.admin.Delete(context.Background(), r.object(nil), client.PropagationPolicy("Background"))))
		})
	}
	return r
}

// object returns the round's object with these picks.
func (r *seededRound) object(p picks) *unstructured.Unstructured {
	u := r.build(p)
	if u.SetName(r.name); r.Kind != "Namespace" {
		u.SetNamespace(r.ns)
	}
	return u
}

// desired is object in the round's form.
func (r *seededRound) desired(p picks) client.Object {
	obj := place(r, r.build(p), r.ns, r.typed)
	obj.SetName(r.name)
	return obj
}

// twin returns what the server would store if the object were created with these picks. It must not exist yet.
func (r *seededRound) twin(p picks) *unstructured.Unstructured {
	r.Helper()
	u := r.object(p)
	require.NoError(r, server.admin.Create(r.ctx, u, client.DryRunAll, client.FieldValidation("Strict")), "the generator has made an invalid object of %v", p)
	return u
}

// assertStaysAtRest checks that a call makes no request, before and after a restart.
func (r *seededRound) assertStaysAtRest(desired client.Object) {
	r.Helper()
	r.assertAtRest(desired)
	r.restart()
	r.ensure(ensure.Unchanged, desired)
	assert.Empty(r, r.log.Take(), "after a restart")
}

// rewritten returns stored with the labels, annotations and spec of twin, as somebody would who edits it by hand. It keeps
// rbackit's keys, and leaves it to the server to keep what that has allocated.
func rewritten(t testing.TB, stored, twin *unstructured.Unstructured) *unstructured.Unstructured {
	content := withUID(t, withoutAddresses(twin), string(stored.GetUID()))
	withOwnKeys := func(theirs, before map[string]string) map[string]string {
		maps.DeleteFunc(before, func(key, _ string) bool { return !isOwnKey(key) })
		all := map[string]string{}
		maps.Copy(all, theirs)
		maps.Copy(all, before)
		return all
	}
	return with(stored, func(u *unstructured.Unstructured) {
		u.SetLabels(withOwnKeys(content.GetLabels(), stored.GetLabels()))
		u.SetAnnotations(withOwnKeys(content.GetAnnotations(), stored.GetAnnotations()))
		u.Object["spec"] = content.Object["spec"]
	})
}

func isOwnKey(key string) bool { return strings.Contains(key, "rbackit") }

// withUID returns a copy of u that has another UID wherever it had its own, as in a Job's labels and selector.
func withUID(t testing.TB, u *unstructured.Unstructured, uid string) *unstructured.Unstructured {
	if u.GetUID() == "" {
		return u.DeepCopy()
	}
	text, err := u.MarshalJSON()
	require.NoError(t, err)
	replaced := &unstructured.Unstructured{}
	require.NoError(t, replaced.UnmarshalJSON([]byte(strings.ReplaceAll(string(text), string(u.GetUID()), uid))))
	return replaced
}

// withoutAddresses returns a copy of u without the cluster IPs and node ports that the server has allocated.
func withoutAddresses(u *unstructured.Unstructured) *unstructured.Unstructured {
	u = u.DeepCopy()
	if u.GetKind() != "Service" {
		return u
	}
	spec := descend(u.Object, "spec")
	if spec["clusterIP"] != "None" {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	delete(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		delete(port.(map[string]any), "nodePort")
	}
	return u
}
