package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/rbackit/rbackit/internal/rules"
)

const (
	concurrentQuestions = 16
	// anyName stands for every object. A question without a name would also be answered by a rule for the name "", which
	// permits to list and create, but not to get.
	anyName = "rbackit:any-name"
)

var errTooManyQuestions = errors.New("too many questions")

// question is one access review.
type question struct {
	rules.Action
	namespace, name string
}

// attributes returns the two fields of a review's spec, of which one is set.
func (q question) attributes() (*authorizationv1.ResourceAttributes, *authorizationv1.NonResourceAttributes) {
	if q.URL != "" {
		return nil, &authorizationv1.NonResourceAttributes{Path: q.URL, Verb: q.Verb}
	}
	resource, subresource, _ := strings.Cut(q.Resource, "/")
	if subresource == "" {
		resource = q.Resource
	}
	return &authorizationv1.ResourceAttributes{
		Namespace: q.namespace, Verb: q.Verb, Group: q.Group, Resource: resource, Subresource: subresource, Name: q.name,
	}, nil
}

// String returns words such as "get on pods in namespace a".
func (q question) String() string {
	g := rules.Grant{Action: q.Action}
	if q.name != "" && q.name != anyName {
		g.Names = []string{q.name}
	}
	return In(q.namespace, rules.Join([]rules.Grant{g})...).summary()
}

// inquiry finds out what one user may do, and asks nothing twice.
type inquiry struct {
	review func(context.Context, question) (authorizationv1.SubjectAccessReviewStatus, error)
	// limit bounds the number of questions, unless it is zero.
	limit   int
	allowed map[question]bool
	// unanswered holds the questions that were not allowed while an authorizer failed, which might have allowed them.
	unanswered map[question]string
}

// ask gets the answers into allowed. If they would exceed the limit, it asks nothing.
//
// An authorizer's failure is no error yet. While a webhook after RBAC is down, every question that RBAC does not allow has
// an evaluationError, although RBAC may allow a narrower one. Call requireAnswers before taking "not allowed" for a no.
func (in *inquiry) ask(ctx context.Context, questions []question) error {
	if in.allowed == nil {
		in.allowed, in.unanswered = map[question]bool{}, map[question]string{}
	}
	var open []question
	for _, q := range questions {
		if _, asked := in.allowed[q]; !asked {
			in.allowed[q], open = false, append(open, q)
		}
	}
	if in.limit > 0 && len(in.allowed) > in.limit {
		return errTooManyQuestions
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	answers := make([]authorizationv1.SubjectAccessReviewStatus, len(open))
	workqueue.ParallelizeUntil(ctx, concurrentQuestions, len(open), func(i int) {
		status, err := in.review(ctx, open[i])
		if err != nil {
			fail(err)
			return
		}
		answers[i] = status
	})
	for i, q := range open {
		in.allowed[q] = answers[i].Allowed
		if !answers[i].Allowed && answers[i].EvaluationError != "" {
			in.unanswered[q] = answers[i].EvaluationError
		}
	}
	return context.Cause(ctx)
}

// requireAnswers returns an error for the first of these questions that an authorizer's failure has left unanswered.
func (in *inquiry) requireAnswers(questions ...question) error {
	for _, q := range questions {
		if failure, found := in.unanswered[q]; found {
			return fmt.Errorf("an authorizer failed when asked for %s: %s", q, failure)
		}
	}
	return nil
}

// lacks returns what of p the user may not do. It asks for everything in a namespace, then for each action on every
// object, and only then for names: a yes to one of these saves all of the next. Only the last needs an answer, since
// it is about the very permission.
func (in *inquiry) lacks(ctx context.Context, p Permissions) (Permissions, error) {
	open := map[string][]rules.Grant{}
	for namespace, list := range p.rules {
		open[namespace] = rules.Grants(list, nil)
	}
	for _, questionsFor := range []func(namespace string, g rules.Grant) []question{everything, everyObject, eachName} {
		var questions []question
		for namespace, grants := range open {
			for _, g := range grants {
				questions = append(questions, questionsFor(namespace, g)...)
				if in.limit > 0 && len(questions) > 100*in.limit { // before names × actions fill the memory
					return Permissions{}, errTooManyQuestions
				}
			}
		}
		if err := in.ask(ctx, questions); err != nil {
			return Permissions{}, err
		}
		for namespace, grants := range open {
			open[namespace] = slices.DeleteFunc(grants, func(g rules.Grant) bool { return in.allowsAll(questionsFor(namespace, g)) })
		}
	}
	missing := map[string][]rbacv1.PolicyRule{}
	for _, namespace := range p.Namespaces() { // sorted, so that the error is always the same
		grants := open[namespace]
		for i, g := range grants {
			if err := in.requireAnswers(eachName(namespace, g)...); err != nil {
				return Permissions{}, err
			}
			grants[i].Names = slices.DeleteFunc(slices.Clone(g.Names), func(name string) bool { return in.allowed[question{g.Action, namespace, name}] })
		}
		missing[namespace] = rules.Join(grants)
	}
	return compact(missing, Permissions{}), nil
}

func (in *inquiry) allowsAll(questions []question) bool {
	return !slices.ContainsFunc(questions, func(q question) bool { return !in.allowed[q] })
}

func everything(namespace string, g rules.Grant) []question {
	if g.URL != "" {
		return []question{{Action: rules.Action{URL: rbacv1.NonResourceAll, Verb: rbacv1.VerbAll}}}
	}
	return []question{{rules.Action{Group: rbacv1.APIGroupAll, Resource: rbacv1.ResourceAll, Verb: rbacv1.VerbAll}, namespace, anyName}}
}

func everyObject(namespace string, g rules.Grant) []question {
	if g.URL != "" {
		return []question{{Action: g.Action}}
	}
	return []question{{g.Action, namespace, anyName}}
}

func eachName(namespace string, g rules.Grant) (questions []question) {
	if g.Names == nil {
		return everyObject(namespace, g)
	}
	for _, name := range g.Names {
		questions = append(questions, question{g.Action, namespace, name})
	}
	return questions
}
