package faults_test

import (
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func (r *run) resultsAt(at place, all []ensure.Result) (results []ensure.Result) {
	key := client.ObjectKeyFromObject(r.blank(at))
	for _, result := range all {
		if result.Kind == at.kind && result.Key == key {
			results = append(results, result)
		}
	}
	return results
}

// untrue returns a change that results list, and that stored does not show. That goes for failed calls too.
func untrue(at place, results []ensure.Result, stored client.Object) error {
	entries := entriesOf(stored)
	for _, result := range results {
		for _, change := range result.Changes {
			entry, known := entryOf(change)
			if known && !result.DryRun && entries.Has(entry) == (change.Action == ensure.Removed) {
				return fmt.Errorf("%v: the result is untrue: it lists %q, but the object has %q", at, change, sortedEntries(stored))
			}
		}
	}
	return nil
}

// entryOf returns the entry that a change is about, as entriesOf spells it, if only the caller writes that entry.
func entryOf(change ensure.Change) (entry string, known bool) {
	field, known := map[string]string{
		"label": "label", "subject": "subject", "rule": "rule", "data": "data", "imagePullSecret": "secret",
	}[change.Field]
	name := change.Key[strings.LastIndex(change.Key, " ")+1:] // after a subject's kind, or a rule's verb
	return field + " " + name, known && !strings.HasPrefix(name, "admin-")
}
