package syncer

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/writer"
)

// world stands in for the runner, the writer and the server. Plans, vetoes and policies are the real ones.
//
// It words a step as a verb, the object, the subjects that went or came, and after a colon how it ended if not well:
// "patch RoleBinding b -dropped +added: withheld". A write is named for what it sends, and is "leave" if it sends nothing.
type world struct {
	t       *testing.T
	sc      *scenario
	objects map[kinds.Key]client.Object
	state   *State
	// judge has no client, and is only asked about policies.
	judge *runner
	// unused holds the failures that no step has met.
	unused failures
}

func newWorld(t *testing.T, sc *scenario) *world {
	w := &world{t: t, sc: sc, objects: map[kinds.Key]client.Object{}, unused: failures{}}
	for _, i := range sc.stored {
		w.store(i)
	}
	w.state = sc.newState(w.objects)
	w.judge = &runner{Syncer: &Syncer{}, state: w.state, roles: &roleSource{members: w.state.byKey}}
	maps.Copy(w.unused, sc.fails)
	t.Cleanup(func() { require.Empty(t, w.unused, "no step has met these failures") })
	return w
}

// store makes i what an earlier Sync would have. An object that is stored twice has two owners.
func (w *world) store(i item) {
	stored := object.Copy(i.obj)
	if !i.isForeign {
		d := plan.Decide(w.sc.callOf(i, w.sc.holderOf(i.owner, i.ownerUID)).Request, w.objects[i.key()])
		require.NoError(w.t, d.Err)
		stored = d.Next
		stored.SetDeletionTimestamp(i.obj.GetDeletionTimestamp())
		if given, ok := i.obj.(*unstructured.Unstructured); ok && given.Object["status"] != nil {
			stored.(*unstructured.Unstructured).Object["status"] = given.Object["status"]
		}
	}
	stored.SetUID(types.UID("uid-of-" + stored.GetName()))
	w.objects[i.key()] = stored
}

// run is runner.Run, and also returns the round's line of the transcript.
func (w *world) run(steps []Step) (outcomes []Outcome, line string) {
	var parts []string
	for _, step := range steps {
		o, words := w.take(&step)
		outcomes = append(outcomes, o)
		if words != "" {
			parts = append(parts, words)
		}
	}
	return outcomes, strings.Join(parts, ", ")
}

// verbOf is empty for a Call's own write.
func verbOf(action Action) string {
	return map[Action]string{
		keep: "keep", refuse: "refuse", postpone: "postpone", awaitFinalizer: "end",
		revokeAfterFailure: "revoke", takeOverWithheld: "take over", retainAfterFailure: "retain", dropDeniedSubjects: "unbind",
		readStored: "read", readAhead: "read", readUser: "read", judgeStored: "judge stored", judgeAhead: "judge",
		narrow: "narrow", narrowToOperator: "narrow", checkKept: "check", awaitCRD: "await",
		checkOwnerUID: "check owner", identifyOperator: "identify operator",
		addFinalizer: "add finalizer", tryFinalizer: "try finalizer", checkFinalizer: "check finalizer", removeFinalizer: "remove finalizer",
	}[action]
}

func (w *world) take(step *Step) (o Outcome, words string) {
	c, verb := step.Call, verbOf(step.Action)
	if step.Action >= checkOwnerUID {
		o = w.takeAboutNoObject(step.Action)
		return o, verb + endingOf(&o)
	}
	name := nameOfKey(c.objectKey())
	words = cmp.Or(verb, "leave") + " " + name
	switch action := step.Action; {
	case action == refuse || action == postpone || action == keep:
		return Outcome{Err: step.Err}, words
	case step.Err != nil || action == awaitFinalizer:
		o.Err = step.Err
	case action == awaitCRD:
		o.Err = w.failureOf(words)
	case action == judgeAhead || action == judgeStored:
		o = w.judge.judge(w.t.Context(), step)
	case verb == "read":
		if o.Err = w.failureOf(words); o.Err == nil {
			o.Stored = w.objects[c.objectKey()]
			o.Absent = o.Stored == nil
		}
	default:
		return w.write(step, verb, name)
	}
	return o, words + endingOf(&o)
}

func (w *world) takeAboutNoObject(action Action) Outcome {
	switch err := w.failureOf(verbOf(action)); {
	case action == checkOwnerUID && w.sc.ownerIsReplaced:
		return staleOwner()
	case action == identifyOperator && !w.sc.operatorIsUnknown:
		return Outcome{reply: &Reply{Operator: &authenticationv1.UserInfo{Username: "operator"}}}
	default:
		return Outcome{Err: err}
	}
}

func staleOwner() Outcome {
	return Outcome{Err: errs.Errorf(errs.ErrMissing, "its owner has been replaced"), StaleOwner: true}
}

func (w *world) failureOf(step string) error {
	delete(w.unused, step)
	return w.sc.fails[step]
}

// write is runner.write and writer.Do.
func (w *world) write(step *Step, verb, name string) (o Outcome, words string) {
	c, request := step.Call, step.Request
	if request == nil {
		request = step.Call.request(&plan.Ensure{})
	}
	if ensuring, ok := request.(*plan.Ensure); ok {
		ensuring.StopAtNewRules = step.Action == writeUpToNewRules
	}
	job := writer.Job{Kind: c.Kind, Request: request}
	gate := w.judge.addPolicies(c, &job)
	if step.Withheld != nil {
		withhold(&job, step.Withheld)
	}
	words = cmp.Or(verb, "leave") + " " + name
	if err := cmp.Or(c.Kind.CheckKey(c.Key), request.Validate()); err != nil {
		return Outcome{Err: err}, words + ": failed"
	}
	if err := w.failureOf("read " + name); err != nil {
		return Outcome{Err: err}, words + ": failed"
	}

	live := w.objects[c.objectKey()]
	d := plan.Decide(request, live)
	if d.Stop == plan.AtOtherUID {
		if w.sc.ownerIsReplaced {
			return staleOwner(), words + ": stale owner"
		}
		request.About().Predecessor = d.ClaimedUID
		d = plan.Decide(request, live)
	}
	o = Outcome{Stored: live, Absent: live == nil}
	if job.Veto != nil {
		o.Err = job.Veto(w.t.Context(), live, d)
	}
	switch {
	case o.Err != nil && gate != nil && gate.Verdict != policy.Allowed:
		o.Verdict, o.Skip = gate.Verdict, c.Intent.releases() && gate.Verdict == policy.Denied
	case o.Err != nil:
		o.Stop, o.Skip = plan.AtWithheld, step.Withheld.Skip
	case d.Op == plan.None && d.Err == nil && verb == "":
		return o, ""
	case d.Op == plan.None:
		o.Err, o.Skip, o.Stop = d.Err, d.Skip, d.Stop
	default:
		effect, sent := effectOf(&d, live)
		words = cmp.Or(verb, sent) + " " + name
		if o.Err = w.failureOf(words); o.Err == nil {
			o = w.carryOut(c, &d, effect)
			words += differences(c.Kind, live, d.Next)
		}
	}
	return o, words + endingOf(&o)
}

func effectOf(d *plan.Decision, live client.Object) (_ writer.Effect, verb string) {
	switch {
	case d.Op == plan.Delete:
		return writer.Deleted, "delete"
	case d.Op == plan.Recreate:
		return writer.Recreated, "recreate"
	case live == nil:
		return writer.Created, "create"
	}
	return writer.Patched, "patch"
}

func (w *world) carryOut(c *Call, d *plan.Decision, effect writer.Effect) Outcome {
	key := c.objectKey()
	live := w.objects[key]
	o := Outcome{Stored: d.Next, Effect: effect, Err: d.Err, Skip: d.Skip, Stop: d.Stop, reply: &Reply{BatchSize: 1}}
	if effect == writer.Patched {
		before, after := c.Kind.Read(live), c.Kind.Read(d.Next)
		o.reply.Changes = fields.Diff(&before, &after)
	}
	switch {
	case w.sc.dryRun:
		o.Stored = live
	case effect == writer.Deleted:
		o.Absent = true
		delete(w.objects, key)
	default:
		d.Next.SetUID(types.UID("uid-of-" + c.Key.Name))
		w.objects[key] = d.Next
	}
	return o
}

// differences words what a write does to subjects and to retention. Either object may be nil.
func differences(k *kinds.Kind, before, after client.Object) (words string) {
	if after == nil {
		return ""
	}
	if before == nil {
		before = k.New()
	}
	names := func(obj client.Object) (names []string) {
		for _, s := range k.Read(obj).Subjects {
			names = append(names, s.Name)
		}
		return names
	}
	had, has := names(before), names(after)
	for _, name := range had {
		if !slices.Contains(has, name) {
			words += " -" + name
		}
	}
	for _, name := range has {
		if !slices.Contains(had, name) {
			words += " +" + name
		}
	}
	if retains(after) && !retains(before) {
		words += " +retain"
	}
	if after.GetAnnotations()[claim.RetainedAnnotation] != "" {
		words += " as retained"
	}
	return words
}

func retains(obj client.Object) bool {
	for key, text := range obj.GetAnnotations() {
		if strings.HasPrefix(key, claim.Prefix) && claim.HasRetain(text) {
			return true
		}
	}
	return false
}

func endingOf(o *Outcome) string {
	switch {
	case o.Err == nil:
		return ""
	case o.StaleOwner:
		return ": stale owner"
	case o.Stop == plan.AtNewRules:
		return ": gains rules"
	case o.Stop == plan.AtWithheld:
		return ": withheld"
	case o.Verdict == policy.Denied:
		return ": denied"
	case o.Verdict == policy.Unknown:
		return ": unknown"
	case o.Skip:
		return ": skipped"
	}
	return ": failed"
}
