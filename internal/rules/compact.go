package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Action is one verb on one resource, or on one non-resource URL. Any part may be a wildcard.
type Action struct{ Group, Resource, URL, Verb string }

// Grant is an Action on the objects with these names, which are sorted; or on all, if Names is nil.
type Grant struct {
	Action
	Names []string
}

// Compact returns sorted rules that grant what wanted does and held does not, and nothing twice. Lists that grant the same
// have the same result. A wildcard that held covers only in part stays whole, since no rule can say "all but".
func Compact(wanted, held []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return Join(Grants(wanted, held))
}

// Grants is Compact, action by action. It expands groups × resources × verbs, but not names: the actions that the same
// rules list share one list of them.
func Grants(wanted, held []rbacv1.PolicyRule) []Grant {
	all := slices.Concat(wanted, held)
	listedBy := map[Action][]int{}
	var prefixes []string
	for i, rule := range all {
		eachAction(rule, func(a Action) { listedBy[a] = append(listedBy[a], i) })
		for _, url := range rule.NonResourceURLs {
			if strings.HasSuffix(url, "*") {
				prefixes = append(prefixes, url)
			}
		}
	}

	type remainder struct {
		names  []string
		exists bool
	}
	remainders := map[string]remainder{}
	var grants []Grant
	for a, listing := range listedBy {
		firstHeld, _ := slices.BinarySearch(listing, len(wanted))
		own, covering := listing[:firstHeld], slices.Clone(listing[firstHeld:])
		if len(own) == 0 {
			continue
		}
		for _, broader := range a.broader(prefixes) {
			// "/a*" and "/a**" cover each other. Only one of them may go for the other's sake.
			isMutual := slices.Contains(broader.broader(prefixes), a) && a.URL < broader.URL
			for _, i := range listedBy[broader] {
				if !isMutual || i >= len(wanted) {
					covering = append(covering, i)
				}
			}
		}
		key := fmt.Sprint(own, covering)
		left, known := remainders[key]
		if !known {
			left.names, left.exists = namesLeft(all, own, covering)
			remainders[key] = left
		}
		if left.exists {
			grants = append(grants, Grant{Action: a, Names: left.names})
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return grants
}

func eachAction(rule rbacv1.PolicyRule, visit func(Action)) {
	for _, verb := range rule.Verbs {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				visit(Action{Group: group, Resource: resource, Verb: verb})
			}
		}
		for _, url := range rule.NonResourceURLs {
			if url != "" && len(rule.ResourceNames) == 0 { // the server stores no rule that has both
				visit(Action{URL: url, Verb: verb})
			}
		}
	}
}

// broader returns the other actions that include a. prefixes are the URLs with a wildcard that are worth trying.
func (a Action) broader(prefixes []string) (found []Action) {
	add := func(other Action) {
		for _, other.Verb = range []string{a.Verb, rbacv1.VerbAll} {
			if other != a {
				found = append(found, other)
			}
		}
	}
	if a.URL != "" {
		add(a)
		for _, prefix := range prefixes {
			if strings.HasPrefix(a.URL, strings.TrimRight(prefix, "*")) {
				add(Action{URL: prefix})
			}
		}
		return found
	}
	resources := []string{a.Resource, rbacv1.ResourceAll}
	if _, subresource, ok := strings.Cut(a.Resource, "/"); ok {
		resources = append(resources, "*/"+subresource)
	}
	for _, resource := range resources {
		add(Action{Group: a.Group, Resource: resource})
		add(Action{Group: rbacv1.APIGroupAll, Resource: resource})
	}
	return found
}

// namesLeft returns the names that the rules own grant and the rules covering do not, with nil for all objects.
func namesLeft(all []rbacv1.PolicyRule, own, covering []int) (names []string, exists bool) {
	isUnnamed := func(i int) bool { return len(all[i].ResourceNames) == 0 }
	if slices.ContainsFunc(covering, isUnnamed) {
		return nil, false
	}
	if slices.ContainsFunc(own, isUnnamed) {
		return nil, true
	}
	left := sets.New[string]()
	for _, i := range own {
		left.Insert(all[i].ResourceNames...)
	}
	for _, i := range covering {
		left.Delete(all[i].ResourceNames...)
	}
	return sets.List(left), len(left) > 0
}
