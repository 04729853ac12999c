package ensure_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// leftovers are the only ways in which a changed object may differ from a new one. docs/applying.md lists them too.
var leftovers = []struct {
	kinds, path string // regular expressions
	when        func(path string, o pairFields) bool
}{
	// The count is left to an autoscaler.
	{"Deployment|StatefulSet", `spec\.replicas`, func(path string, o pairFields) bool {
		return o.desired[path] == "" && o.kept(path)
	}},
	// The server neither reads nor removes it under this strategy.
	{"DaemonSet", `spec\.updateStrategy\.rollingUpdate\..*`, func(path string, o pairFields) bool {
		return o.desired["spec.updateStrategy.type"] == `"OnDelete"` && o.kept(path)
	}},
	// One has a partition of 0 and the other has none, which means the same.
	{"StatefulSet", `spec\.updateStrategy\.rollingUpdate\.partition`, func(path string, o pairFields) bool {
		return o.changed[path]+o.created[path] == "0"
	}},
	// The server copies the template's labels only to a Job without labels, and an owned one has rbackit's.
	{"Job", `metadata\.labels\..*`, func(path string, o pairFields) bool {
		return o.desired[path] == "" && o.changed[path] == "" && o.created[path] == o.created["spec.template."+path]
	}},
	// The server frees no port when allocation is turned off.
	{"Service", `spec\.ports\.\d+\.nodePort`, func(path string, o pairFields) bool {
		return o.desired["spec.allocateLoadBalancerNodePorts"] == "false" && o.created[path] == "" && o.before["spec.allocateLoadBalancerNodePorts"] != "false"
	}},
	// The server fills in each of the two from the other, and they matter only until the volume is made.
	{"PersistentVolumeClaim", `spec\.dataSource(Ref)?\..*`, func(path string, o pairFields) bool {
		return o.created[path] == "" && o.kept(path)
	}},
	// Nobody owns a custom resource's empty set or keyed list, so no apply removes it.
	{"Gadget", `spec\.(tags|parts)`, func(path string, o pairFields) bool {
		return o.before[path] == "[]" && o.created[path] == "" && o.kept(path)
	}},
}

// pairFields has the fields of the second desired object, of the stored one before and after the change, and of a new one.
type pairFields struct{ desired, before, changed, created map[string]string }

func (o pairFields) kept(path string) bool { return o.changed[path] == o.before[path] }

func TestAChangedObjectEqualsANewOneOrTheChangeIsImmutable(t *testing.T) {
	playRounds(t, 6, playPair, "changed", "immutable")
}

func TestSlowManyChangedObjectsEqualNewOnesOrTheChangeIsImmutable(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	playRounds(t, 40, playPair, "changed", "immutable")
}

func playPair(r *seededRound) string {
	first := r.draw(r.random)
	return r.changeBetween(first, r.vary(r.random, first, anyOf(r.random, []int{1, 1, 2, 2, 3, 10})))
}

func (r *seededRound) changeBetween(first, second picks) (outcome string) {
	r.Logf("first %v, then %v", first, second.since(first))
	twin, desired := r.twin(second), r.desired(second)
	r.ensure(ensure.Created, r.desired(first))
	before := r.live(desired)
	r.catchUp(desired)
	if r.random.IntN(2) == 0 {
		r.restart()
	}

	_, err := r.rbac.Ensure(r.ctx, desired, ownedBy(r.parent))
	if err != nil {
		require.ErrorIs(r, err, ensure.ErrImmutable)
		after := r.live(desired)
		assert.Equal(r, contentOf(before), contentOf(after), "a refused change has left its mark")
		if updated := rewritten(r, after, twin); server.admin.Update(r.ctx, updated, client.DryRunAll) == nil {
			assert.NotEmpty(r, r.differences(second, before, updated, twin), "an update can make this change, but: %v", err)
		}
		return "immutable"
	}
	assert.Empty(r, r.differences(second, before, r.live(desired), twin))
	r.assertStaysAtRest(desired)
	return "changed"
}

// differences lists the fields in which changed is not as created, but for the leftovers.
func (r *seededRound) differences(desired picks, before, changed, created *unstructured.Unstructured) (found []string) {
	o := pairFields{flatFields(r.object(desired)), flatFields(before), flatFields(changed), flatFields(created)}
	all := maps.Clone(o.created)
	maps.Copy(all, o.changed)
	for _, path := range keysInOrder(all) {
		if o.changed[path] != o.created[path] && !isLeftover(r.Kind, path, o) {
			found = append(found, fmt.Sprintf("%s is <%s>, and in a new object <%s>", path, o.changed[path], o.created[path]))
		}
	}
	return found
}

func isLeftover(kind, path string, o pairFields) bool {
	matches := func(pattern, text string) bool { return regexp.MustCompile("^(" + pattern + ")$").MatchString(text) }
	for _, leftover := range leftovers {
		if matches(leftover.kinds, kind) && matches(leftover.path, path) && leftover.when(path, o) {
			return true
		}
	}
	return false
}

// allocatedField matches the paths of the numbers and addresses that the server hands out.
var allocatedField = regexp.MustCompile(`^spec\.(clusterIP|clusterIPs\.0|healthCheckNodePort|ports\.\d+\.nodePort)$|\.daemonset\.template\.generation$`)

// flatFields returns the labels, annotations and spec of u, as JSON by path. It leaves out rbackit's keys, and of an
// allocated value says only that it is there.
func flatFields(u *unstructured.Unstructured) map[string]string {
	flat := map[string]string{}
	var add func(path string, value any)
	add = func(path string, value any) {
		if fields, _ := value.(map[string]any); len(fields) > 0 {
			for key, field := range fields {
				add(path+"."+key, field)
			}
			return
		}
		if items, _ := value.([]any); len(items) > 0 {
			for i, item := range items {
				add(fmt.Sprint(path, ".", i), item)
			}
			return
		}
		text, _ := json.Marshal(value) // it came from JSON
		flat[path] = string(text)
		if value == string(u.GetUID()) || allocatedField.MatchString(path) && value != "None" {
			flat[path] = "allocated"
		}
	}
	add("spec", u.Object["spec"])
	for _, field := range []string{"labels", "annotations"} {
		entries, _, _ := unstructured.NestedStringMap(u.Object, "metadata", field)
		for _, key := range slices.DeleteFunc(keysInOrder(entries), isOwnKey) {
			add("metadata."+field+"."+key, entries[key])
		}
	}
	return flat
}
