package plan

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/subject"
)

// Withheld is what must wait for another object. It keeps the Ensure of a binding from granting the rules of a foreign role, or
// granting to a foreign ServiceAccount.
type Withheld struct {
	// Subjects are not added, and stay if they are bound. If there are none, the whole object is withheld: it is not
	// created, and gains no subject.
	Subjects sets.Set[subject.ID]
	// Err and Skip are the answer whenever something is in fact held back.
	Err  error
	Skip bool
}

func (r *Ensure) planWithheld(live client.Object, desired *fields.Fields) Decision {
	t, in := &r.Target, subject.In(r.Target.Key.Namespace)
	var stored fields.Fields
	if live != nil {
		stored = t.Kind.Read(live)
	}
	d := r.plan(live, desired)
	// A binding that has another role would be made anew, so none of its subjects counts as bound.
	makesAnew := live == nil || d.Op == Recreate
	gained := desired.Subjects
	if !makesAnew {
		gained = in.Absent(stored.Subjects, desired.Subjects)
	}
	held := sets.New[subject.ID]()
	for _, s := range gained {
		if r.Withheld.Subjects == nil || r.Withheld.Subjects.Has(in.ID(s)) {
			held.Insert(in.ID(s))
		}
	}
	whole := r.Withheld.Subjects == nil
	holdsBack := len(held) > 0 || whole && makesAnew
	if d.Op == None || d.Err != nil || !holdsBack {
		return d
	}

	refusal := Decision{Stop: AtWithheld, Err: r.Withheld.Err, Skip: r.Withheld.Skip}
	rest := *desired
	rest.Subjects, _ = fields.WithoutItems(desired.Subjects, func(s rbacv1.Subject) bool { return held.Has(in.ID(s)) })
	switch {
	case makesAnew && len(rest.Subjects) == 0:
		return refusal
	case whole:
		c, _ := t.checkOwnership(live, r.Ownership, byMerge) // the plan above has passed it
		return r.pruning(live, &c).despite(refusal, desired)
	}
	if d = r.plan(live, &rest); d.Err == nil {
		d.Err, d.Skip, d.Stop = refusal.Err, refusal.Skip, refusal.Stop
	}
	return d
}
