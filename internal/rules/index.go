package rules

import (
	"cmp"
	"math/big"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

const (
	// workLimit bounds the time and memory of one comparison, since rules can be made to overlap so that every value
	// is a class of its own. The unit is 64 rules of a ruleSet, read or stored. The roles of large operators need less
	// than a hundredth of it, and 10,000 rules of one name each fit too.
	workLimit = 1 << 24
	// stepCost is what an operation on a ruleSet costs besides the set's length.
	stepCost = 16
)

// ruleSet has bit i set if it contains the held rule i.
type ruleSet = big.Int

// column maps each value of one field to the held rules that list it.
type column map[string]*ruleSet

// index tells which held rules match a value, and counts the work of one comparison.
type index struct {
	groups, resources, verbs, names, urls column
	urlPrefixes                           column  // the URLs that end in "*", without it
	unnamed                               ruleSet // the rules without names, which grant every object
	size                                  int     // the number of held rules
	work                                  int
}

func newIndex(held []rbacv1.PolicyRule) *index {
	mostNames := 0
	for _, rule := range held {
		mostNames = max(mostNames, len(rule.ResourceNames))
	}
	x := &index{groups: column{}, resources: column{}, verbs: column{}, names: make(column, mostNames), urls: column{}, urlPrefixes: column{}}
	for _, rule := range held {
		x.add(rule)
	}
	return x
}

// add makes rule one of the held rules.
func (x *index) add(rule rbacv1.PolicyRule) {
	x.insert(x.groups, rule.APIGroups...)
	x.insert(x.resources, rule.Resources...)
	x.insert(x.verbs, rule.Verbs...)
	x.insertNames(rule.ResourceNames)
	x.insert(x.urls, rule.NonResourceURLs...)
	for _, url := range rule.NonResourceURLs {
		if strings.HasSuffix(url, "*") {
			x.insert(x.urlPrefixes, strings.TrimRight(url, "*"))
		}
	}
	if len(rule.ResourceNames) == 0 {
		x.unnamed.SetBit(&x.unnamed, x.size, 1)
	}
	x.size++
}

// insert records that the rule being added lists values. Only the growth of the sets counts as work.
func (x *index) insert(c column, values ...string) {
	for _, value := range values {
		if x.work > workLimit {
			return
		}
		if c[value] == nil {
			c[value] = new(ruleSet)
		}
		set := c[value]
		x.work += x.size/64 - set.BitLen()/64
		set.SetBit(set, x.size, 1)
	}
}

// insertNames is insert for resource names, of which one rule may have thousands. Names that the same rules list share
// one set, which is therefore replaced and never changed.
func (x *index) insertNames(names []string) {
	grown := map[*ruleSet]*ruleSet{}
	for _, name := range names {
		before := x.names[name]
		if grown[before] == nil {
			if x.work > workLimit {
				return
			}
			x.work += x.size / 64
			grown[before] = new(ruleSet).SetBit(cmp.Or(before, new(ruleSet)), x.size, 1)
		}
		x.names[name] = grown[before]
	}
}

// step counts one operation on a ruleSet, and reports whether it is within workLimit.
func (x *index) step() bool {
	if x.work <= workLimit {
		x.work += stepCost + x.size/64
	}
	return x.work <= workLimit
}

// uncovered reports whether rule grants something that the held rules do not. If so, it returns rule less the names
// that are fully covered.
func (x *index) uncovered(rule rbacv1.PolicyRule) (part rbacv1.PolicyRule, found bool) {
	verbs := classes(rule.Verbs, x.matchVerb)
	urls := classes(rule.NonResourceURLs, x.matchURL)
	if !x.grants(&x.unnamed, urls, verbs) {
		return rule, true
	}
	fields := [][]*ruleSet{classes(rule.APIGroups, x.matchGroup), classes(rule.Resources, x.matchResource), verbs}
	if len(rule.ResourceNames) == 0 {
		return rule, !x.grants(&x.unnamed, fields...)
	}
	var missing []string
	grantedByClass := map[*ruleSet]bool{}
	for _, name := range rule.ResourceNames {
		class := x.names[name]
		granted, checked := grantedByClass[class]
		if !checked {
			granted = x.grants(x.union(&x.unnamed, class), fields...)
			grantedByClass[class] = granted
		}
		if !granted {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		// Limited to no names, the rule would grant every object.
		return rule, false
	}
	rule.ResourceNames = missing
	return rule, true
}

// grants reports whether every combination of one class from each field has a rule in common with candidates.
// An empty field leaves no combination to check: a rule without verbs, say, asks for nothing.
func (x *index) grants(candidates *ruleSet, fields ...[]*ruleSet) bool {
	if len(fields) == 0 {
		return candidates.Sign() != 0
	}
	var common ruleSet
	for _, class := range fields[0] {
		if !x.step() {
			return false
		}
		common.And(candidates, class)
		if !x.grants(&common, fields[1:]...) {
			return false
		}
	}
	return true
}

// classes returns the distinct sets of held rules that match the values.
func classes(values []string, match func(value string) *ruleSet) []*ruleSet {
	var distinct []*ruleSet
	seen := map[string]bool{}
	for _, value := range values {
		class := match(value)
		key := string(class.Bytes())
		if !seen[key] {
			seen[key] = true
			distinct = append(distinct, class)
		}
	}
	return distinct
}

func (x *index) matchVerb(verb string) *ruleSet {
	return x.union(x.verbs[verb], x.verbs[rbacv1.VerbAll])
}

func (x *index) matchGroup(group string) *ruleSet {
	return x.union(x.groups[group], x.groups[rbacv1.APIGroupAll])
}

func (x *index) matchResource(resource string) *ruleSet {
	var ofEveryResource *ruleSet
	if _, subresource, found := strings.Cut(resource, "/"); found {
		ofEveryResource = x.resources["*/"+subresource]
	}
	return x.union(x.resources[resource], x.resources[rbacv1.ResourceAll], ofEveryResource)
}

func (x *index) matchURL(url string) *ruleSet {
	sets := []*ruleSet{x.urls[url]}
	for prefix, set := range x.urlPrefixes {
		if !x.step() {
			break
		}
		if strings.HasPrefix(url, prefix) {
			sets = append(sets, set)
		}
	}
	return x.union(sets...)
}

// union returns a new set with the rules of all the sets that are not nil. Beyond workLimit it is empty.
func (x *index) union(sets ...*ruleSet) *ruleSet {
	all := new(ruleSet)
	if !x.step() {
		return all
	}
	for _, set := range sets {
		if set != nil {
			all.Or(all, set)
		}
	}
	return all
}
