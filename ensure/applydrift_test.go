package ensure_test

import (
	"context"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

// scribble returns value with one random edit somewhere in it. The server may well refuse the result.
func scribble(random *rand.Rand, value any) any {
	switch typed := value.(type) {
	case map[string]any:
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(typed)), func(key string) bool { return strings.Contains(key, "rbackit") })
		if len(keys) == 0 || random.IntN(12) == 0 {
			typed["added"] = "x"
		} else if key := keys[random.IntN(len(keys))]; random.IntN(6) == 0 {
			delete(typed, key)
		} else {
			typed[key] = scribble(random, typed[key])
		}
	case []any:
		if len(typed) == 0 {
			return typed
		}
		switch i := random.IntN(len(typed)); random.IntN(7) {
		case 0:
			return slices.Delete(typed, i, i+1)
		case 1:
			slices.Reverse(typed)
		case 2:
			return slices.Insert(typed, i, anotherItem(typed[i]))
		default:
			typed[i] = scribble(random, typed[i])
		}
	case string:
		return typed + "1"
	case int64:
		return typed + 1
	case bool:
		return !typed
	}
	return value
}

func anotherItem(item any) any {
	fields, ok := runtime.DeepCopyJSONValue(item).(map[string]any)
	if !ok {
		return scribble(nil, item)
	}
	for _, key := range []string{"name", "port", "containerPort", "mountPath"} {
		if value, ok := fields[key]; ok {
			fields[key] = scribble(nil, value)
		}
	}
	return fields
}

func contentOf(u *unstructured.Unstructured) *unstructured.Unstructured {
	return with(u, func(u *unstructured.Unstructured) {
		u.SetManagedFields(nil)
		u.SetResourceVersion("")
	})
}

func TestACallThatMakesNoRequestWouldHaveChangedNothing(t *testing.T) {
	forEachAppliedKind(t, isSample, func(w *applyWorld, desired client.Object) {
		var sent unstructured.Unstructured
		w.client = intercept(w.client, interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if body, _ := patch.Data(obj); patch.Type() == types.ApplyPatchType {
					assert.NoError(w, sent.UnmarshalJSON(body))
				}
				return c.Patch(ctx, obj, patch, opts...)
			},
		})
		w.restart()
		w.ensure(ensure.Created, desired)
		seed := fnv.New64a()
		_, _ = seed.Write([]byte(strings.TrimPrefix(w.Name(), exhaustiveTest)))
		random := rand.New(rand.NewPCG(seed.Sum64(), 1))

		rounds := 12
		if kind := sent.GetKind(); isExhaustive(w.T) && (kind == "Deployment" || kind == "Gadget") { // these have a field of every shape
			rounds = 80
		}
		settled, mended := 0, 0
		for round := 0; round < rounds || settled == 0 || mended == 0; round++ {
			require.Less(w, round, 200, "settled %d times, mended %d", settled, mended)
			edited := w.live(desired)
			if spec, ok := edited.Object["spec"]; ok && random.IntN(5) > 0 {
				scribble(random, spec)
			} else {
				scribble(random, edited.Object["metadata"].(map[string]any)["labels"])
			}
			if server.admin.Update(w.ctx, edited, client.FieldOwner("stranger")) != nil {
				continue
			}
			body, err := contentOf(&sent).MarshalJSON()
			require.NoError(w, err)
			oracle := edited.DeepCopy()
			oracleErr := server.admin.Patch(w.ctx, oracle, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(manager), client.ForceOwnership, client.DryRunAll)

			if random.IntN(2) == 0 {
				w.restart()
			}
			w.catchUp(desired)
			_, err = w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent))
			if oracleErr != nil { // what the stranger has added does not go with the body, as a second port of one name
				require.Error(w, err)
				w.delete(w.live(desired))
				w.restart()
				desired.SetName(uniqueName(w.ns))
				w.ensure(ensure.Created, desired)
				continue
			}
			require.NoError(w, err)
			require.Equal(w, contentOf(oracle), contentOf(w.live(desired)), "round %d", round)
			if len(w.log.Take()) == 0 {
				settled++
			} else {
				mended++
				w.assertAtRest(desired)
			}
		}
	})
}
