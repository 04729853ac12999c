package ensure_test

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

const editorManager = "editor"

// eitherOr has the server's words for two fields that are alternatives, such as two sources of a volume.
const eitherOr = "more than 1|cannot set both|may not be specified when|can only be set when|may only be used when|only allowed for"

func TestAForeignEditIsPutBackOrTheErrorNamesTheField(t *testing.T) {
	playRounds(t, 6, playEdit, "put back", "left alone")
}

func TestSlowManyForeignEditsArePutBackOrTheErrorNamesTheField(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	playRounds(t, 40, playEdit, "put back", "left alone")
}

// Few random edits end in a conflict, so these are played every time.
func TestASettingThatOnlyConflictsWithOursStaysAndTheErrorNamesIt(t *testing.T) {
	t.Parallel()
	generators := readGenerators(t)
	for name, c := range map[string]struct{ kind, slot, ours, theirs string }{
		"a limit below our request":       {"Deployment", "resources", "requests", "small"},
		"a minimum above our maximum":     {"HorizontalPodAutoscaler", "range", unsetSlot, "high"},
		"a ban on the privileges we want": {"DaemonSet", "security", "privileged", "restricted"},
	} {
		t.Run(name, func(t *testing.T) {
			g := generators[slices.IndexFunc(generators, func(g generator) bool { return g.Kind == c.kind })]
			r := newSeededRound(t, newApplyWorld(t), g, 0)
			ours, theirs := picks{c.slot: c.ours}, picks{c.slot: c.theirs}
			assert.Equal(t, "conflict", r.answerEdit(ours, func() { require.True(t, r.tryEdit(ours, theirs, "update")) }))
		})
	}
}

func playEdit(r *seededRound) string {
	ours := r.draw(r.random)
	return r.answerEdit(ours, func() {
		for range 100 {
			if r.tryEdit(ours, r.vary(r.random, ours, 1+r.random.IntN(3)), anyOf(r.random, waysToEdit)) {
				return
			}
		}
		require.Fail(r, "the generator has found no valid edit")
	})
}

func (r *seededRound) answerEdit(ours picks, edit func()) (outcome string) {
	r.Logf("desired %v", ours)
	desired := r.desired(ours)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	require.NoError(r, err)
	r.ensure(ensure.Created, desired)
	created := r.live(desired)
	edit()
	edited := r.live(desired)
	r.catchUp(desired)
	if r.random.IntN(2) == 0 {
		r.restart()
	}

	result, err := r.rbac.Ensure(r.ctx, desired, ownedBy(r.parent))
	after := r.live(desired)
	sent := r.fieldsSetBy(content, created)
	r.assertKeepsTheirs(sent, edited, after)
	if err != nil {
		r.Log(err)
		assert.Contains(r, []string{"Invalid", "Immutable"}, result.Reason())
		assert.NotRegexp(r, eitherOr, err.Error(), "theirs has taken the place of ours, and should have gone")
		r.assertNamesAnEditedField(err, created, edited)
		return "conflict"
	}
	r.assertHasOurs(sent, content, created, edited, after)
	r.assertStaysAtRest(desired)
	if result.Operation == ensure.Unchanged {
		return "left alone"
	}
	return "put back"
}

var waysToEdit = []string{"update", "update", "merge patch", "apply of all", "apply of the change", "scribble"}

// tryEdit changes the stored object from our picks to theirs, or blindly. It reports whether the server has stored a change.
func (r *seededRound) tryEdit(ours, theirs picks, way string) bool {
	stored := r.live(r.object(ours))
	edited, editor := stored.DeepCopy(), client.FieldOwner(editorManager)
	apply := func(body *unstructured.Unstructured) error {
		return server.admin.Apply(r.ctx, client.ApplyConfigurationFromUnstructured(body), editor, client.ForceOwnership)
	}
	var err error
	var what any = theirs.since(ours)
	switch way {
	case "update":
		edited = rewritten(r, stored, r.object(theirs))
		err = server.admin.Update(r.ctx, edited, editor)
	case "merge patch":
		patch, patchErr := client.MergeFrom(rewritten(r, stored, r.object(ours))).Data(rewritten(r, stored, r.object(theirs)))
		require.NoError(r, patchErr)
		err = server.admin.Patch(r.ctx, edited, client.RawPatch(types.MergePatchType, patch), editor)
	case "apply of all":
		err = apply(r.object(theirs))
	case "apply of the change":
		err = apply(r.object(theirs.since(ours)))
	case "scribble":
		scribble(r.random, edited.Object["spec"])
		patch, patchErr := client.MergeFrom(stored).Data(edited)
		require.NoError(r, patchErr)
		what = string(patch)
		err = server.admin.Update(r.ctx, edited, editor)
	}
	if err != nil {
		return false
	}
	r.Logf("edited by %s: %v", way, what)
	return r.live(stored).GetResourceVersion() != stored.GetResourceVersion()
}

// fieldsSetBy returns the paths of the fields that desired sets.
func (r *seededRound) fieldsSetBy(desired map[string]any, created *unstructured.Unstructured) []fieldpath.Path {
	return slices.DeleteFunc(pathsOwnedBy(r, created, manager), func(path fieldpath.Path) bool {
		hasTwoNames := strings.Contains(path.String(), ".serviceAccount") // either name sets both
		return valueAtPath(desired, path) == nil && !hasTwoNames
	})
}

// assertHasOurs checks that each field that was sent is as it was when the object was new.
func (r *seededRound) assertHasOurs(sent []fieldpath.Path, desired map[string]any, created, edited, after *unstructured.Unstructured) {
	stillOurs := pathsOwnedBy(r, edited, manager)
	for _, path := range sent {
		want, ours := valueAtPath(created.Object, path), valueAtPath(desired, path)
		// A map or list that was sent empty is open to others if the server takes it for unset, or if it is not atomic, so
		// that their edit has not taken it from us.
		isEmpty := isMapOrList(ours) && reflect.ValueOf(ours).Len() == 0
		isOpen := isEmpty && (!reflect.DeepEqual(want, ours) || slices.ContainsFunc(stillOurs, path.Equals))
		if !isOpen {
			assert.Equal(r, want, valueAtPath(after.Object, path), "%s", path)
		}
	}
}

func isMapOrList(value any) bool {
	kind := reflect.ValueOf(value).Kind()
	return kind == reflect.Map || kind == reflect.Slice
}

// precious matches the fields that must stay even if they conflict with ours. A seccomp profile's file belongs to its type.
var precious = regexp.MustCompile(`\.(limits|replicas|minReplicas|securityContext)\b|ontainers\[[^]]*]\.(name|image)$`)

// assertKeepsTheirs checks that each of the editor's fields is still there, unless we set it or cannot have ours beside it.
func (r *seededRound) assertKeepsTheirs(sent []fieldpath.Path, edited, after *unstructured.Unstructured) {
	for _, path := range pathsOwnedBy(r, edited, editorManager) {
		theirs := valueAtPath(edited.Object, path)
		if theirs == nil || reflect.DeepEqual(theirs, valueAtPath(after.Object, path)) || overlaps(sent, path, after) {
			continue
		}
		if precious.MatchString(path.String()) && !strings.HasSuffix(path.String(), ".localhostProfile") {
			assert.Fail(r, "a setting of the editor's is gone", "%s was %v", path, theirs)
			continue
		}
		both := after.DeepCopy()
		graft(both.Object, edited.DeepCopy().Object, path)
		isRefused := server.admin.Update(r.ctx, both, client.DryRunAll) != nil
		wipesOurs := slices.ContainsFunc(sent, func(ours fieldpath.Path) bool {
			return valueAtPath(after.Object, ours) != nil && valueAtPath(both.Object, ours) == nil
		})
		if !isRefused && !wipesOurs {
			assert.NotEqual(r, theirs, valueAtPath(both.Object, path), "%s is gone, though it was not in the way", path)
		}
	}
}

// overlaps reports whether we have sent the field at path, something inside it, or a scalar in the place of a map above it.
func overlaps(sent []fieldpath.Path, path fieldpath.Path, after *unstructured.Unstructured) bool {
	for _, ours := range sent {
		common := min(len(ours), len(path))
		if !ours[:common].Equals(path[:common]) {
			continue
		}
		if len(ours) >= len(path) || !isMapOrList(valueAtPath(after.Object, ours)) {
			return true
		}
	}
	return false
}

// assertNamesAnEditedField checks that err has the name of a field that the edit has changed, or of one around it.
func (r *seededRound) assertNamesAnEditedField(err error, created, edited *unstructured.Unstructured) {
	tooVague := []string{"metadata", "spec", "template", "jobTemplate", "containers", "name"}
	before, after := flatFields(created), flatFields(edited)
	var names []string
	for _, path := range append(keysInOrder(before), keysInOrder(after)...) {
		if before[path] != after[path] {
			names = append(names, regexp.MustCompile(`[A-Za-z]+`).FindAllString(path, -1)...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(tooVague, name) })
	require.NotEmpty(r, names, "the edit has changed no value")
	assert.Regexp(r, `(?i)\b(`+strings.Join(names, "|")+`)\b`, err.Error())
}
