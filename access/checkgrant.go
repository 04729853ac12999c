package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/rules"
)

// These bound what one custom resource can cost the API server, and the operator.
const (
	mostQuestions = 2000
	mostActions   = 10 * mostQuestions
)

// CheckGrant reports whether user could have granted these roles and bindings, by the rule that the server applies to
// their writer: hold what you grant, or have "escalate" for a role and "bind" for a binding. Call it in a validating
// webhook, on create and when the spec changes, with the objects that the operator will write: see ensure.Set.Objects.
//
// Deny on any error. It is [ErrDenied] if the answer is no, or would take more than 2,000 SubjectAccessReviews. c must be
// permitted to create those, and to get the roles that bindings refer to and that are not among objects. It reads no cache.
// An authorizer's failure counts only if the answer depends on it, and is then not ErrDenied.
//
// It ignores other kinds, the subjects of a binding, and whether user may create objects at all. A PartialObjectMetadata
// stands for the stored object. docs/permissions.md lists where its verdict differs from the server's.
//
// It asks 16 reviews at once: for "escalate" or "bind" first, then for "*" on everything, then for each verb on each resource, and
// then for each name.
func CheckGrant(ctx context.Context, c client.Client, user authenticationv1.UserInfo, objects ...client.Object) error {
	if c == nil {
		return errNilClient
	}
	if user.Username == "" && len(user.Groups) == 0 {
		return errs.Errorf(errs.ErrInvalid, "the user has neither a name nor a group: pass the UserInfo of the admission request")
	}
	given, err := grantsOf(objects)
	if err != nil {
		return err
	}
	check := grantCheck{server: kube.New(c, ""), given: given, stored: map[kinds.Key]*grant{}, user: user}
	check.inquiry = inquiry{review: check.review, limit: mostQuestions}
	err = check.run(ctx)
	if errors.Is(err, errTooManyQuestions) {
		// A yes to a question that went unanswered might have saved the others.
		unanswered := slices.SortedFunc(maps.Keys(check.inquiry.unanswered), func(a, b question) int { return strings.Compare(a.String(), b.String()) })
		err = cmp.Or(check.inquiry.requireAnswers(unanswered...), err)
	}
	switch {
	case errors.Is(err, errTooManyQuestions):
		return errs.Errorf(ErrDenied, `checking what user %q would grant takes more than %d questions: grant less at once, or give the user "escalate" or "bind"`,
			user.Username, mostQuestions)
	case err != nil && !errors.Is(err, ErrDenied):
		return fmt.Errorf("cannot tell whether user %q may grant this: %w", user.Username, withoutStatus{err})
	default:
		return err
	}
}

// withoutStatus hides the server's answer to a review from errors.As. A webhook of controller-runtime would reply with that
// alone, and the author would take it for the answer to their own request.
type withoutStatus struct{ error }

func (e withoutStatus) Is(target error) bool { return errors.Is(e.error, target) }

// grantCheck is one call of CheckGrant.
type grantCheck struct {
	server  *kube.Client
	user    authenticationv1.UserInfo
	inquiry inquiry
	given   *grants
	// stored holds what has been read from the server, with nil for an object that does not exist.
	stored map[kinds.Key]*grant
}

func (c *grantCheck) run(ctx context.Context) error {
	var all []*grant
	var exemptions []question
	for _, g := range c.given.all {
		if g.metadataOnly {
			var err error
			if g, err = c.read(ctx, g.kind, g.key); err != nil {
				return err
			}
		}
		if g != nil {
			all, exemptions = append(all, g), append(exemptions, exemptionOf(g))
		}
	}
	if err := c.inquiry.ask(ctx, exemptions); err != nil {
		return err
	}
	var unexempt []*grant
	var needs []Permissions
	var actions int64
	bound := sets.New[question]() // a role counts once in each namespace
	for i, g := range all {
		if c.inquiry.allowed[exemptions[i]] || bound.Has(exemptions[i]) {
			continue
		}
		if g.kind.IsBinding() {
			bound.Insert(exemptions[i])
		}
		granted, err := c.rulesOf(ctx, g)
		if err != nil {
			return err
		}
		if actions += rules.CountActions(granted); actions > mostActions {
			return errTooManyQuestions
		}
		unexempt, needs = append(unexempt, g), append(needs, In(g.key.Namespace, granted...))
	}
	missing, err := c.inquiry.lacks(ctx, Permissions{}.With(needs...))
	if err != nil || missing.Empty() {
		return err
	}
	// The error names the first object that has a part in what is missing.
	blamed := unexempt[0]
	for i, need := range needs {
		if part := missing.Beyond(missing.Beyond(need)); !part.Empty() {
			blamed, missing = unexempt[i], part
			break
		}
	}
	if blamed.aggregated {
		return c.denial(blamed, "its aggregationRule could give it any rule")
	}
	return c.denial(blamed, "the user does not hold "+missing.summary())
}

func exemptionOf(g *grant) question {
	rule := g.exemption()
	q := question{Action: rules.Action{Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]}, namespace: g.key.Namespace}
	if g.kind.IsBinding() {
		q.name = g.role.Object.Name
	}
	return q
}

// rulesOf returns what a user must hold to write g.
func (c *grantCheck) rulesOf(ctx context.Context, g *grant) (all []rbacv1.PolicyRule, _ error) {
	roles := []*grant{g}
	if g.kind.IsBinding() {
		roles = c.given.roles[g.role]
	}
	for _, role := range roles {
		all = append(all, role.rules...)
		if role.aggregated { // it may come to have any rule
			all = append(all, rbacv1.PolicyRule{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}},
				rbacv1.PolicyRule{Verbs: []string{"*"}, NonResourceURLs: []string{"*"}})
		}
	}
	if len(roles) > 0 {
		return all, nil
	}
	k := kinds.KindOfRole(g.role)
	role, err := c.read(ctx, k, g.role.Object)
	switch {
	case err != nil:
		return nil, err
	case role == nil:
		return nil, c.denial(g, object.Name(k.GVK.Kind, g.role.Object)+" does not exist, and could be given any rule later")
	}
	return role.rules, nil
}

func (c *grantCheck) read(ctx context.Context, k *kinds.Kind, key client.ObjectKey) (*grant, error) {
	if g, known := c.stored[k.KeyOf(key)]; known {
		return g, nil
	}
	if len(c.stored) == mostQuestions {
		return nil, errTooManyQuestions
	}
	var g *grant
	obj, err := c.server.GetLive(ctx, &kube.Reads{Lenient: true}, k, key)
	if err != nil {
		return nil, errs.About(k.GVK.Kind, key, err)
	}
	if obj != nil {
		g, err = grantOf(obj)
	}
	c.stored[k.KeyOf(key)] = g
	return g, err
}

// denial is ErrDenied only if the user is known to lack "escalate" or "bind" for g, with which cause would not matter.
func (c *grantCheck) denial(g *grant, cause string) error {
	if err := c.inquiry.requireAnswers(exemptionOf(g)); err != nil {
		return err
	}
	return g.about(errs.Errorf(ErrDenied, "user %q may not grant this, since %s: ask for less, or for the verb %q",
		c.user.Username, cause, g.exemption().Verbs[0]))
}

func (c *grantCheck) review(ctx context.Context, q question) (authorizationv1.SubjectAccessReviewStatus, error) {
	review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{Extra: map[string]authorizationv1.ExtraValue{}}}
	user := c.user.DeepCopy() // the reply is decoded into the review, beside others
	review.Spec.User, review.Spec.UID, review.Spec.Groups = user.Username, user.UID, user.Groups
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = q.attributes()
	err := c.server.Review(ctx, &review)
	return review.Status, err
}
