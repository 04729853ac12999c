package controller

import (
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

const (
	// clusterScope stands in the ledger for the objects that are in no namespace.
	clusterScope = ""

	mostFailures   = 10
	longestMessage = 1024
)

// revision identifies a spec. A configuration that is made anew counts its generations from one again.
type revision struct {
	uid        types.UID
	generation int64
}

func revisionOf(config client.Object) revision {
	return revision{config.GetUID(), config.GetGeneration()}
}

type outcome struct {
	revision revision
	selected bool
	failure  string
}

// ledger remembers how each namespace's last reconcile went, so that one status write can speak for all.
type ledger struct {
	// changed has an event waiting whenever the ledger has changed.
	changed chan event.GenericEvent

	mu       sync.Mutex
	outcomes map[string]outcome
	swept    revision
}

func newLedger() *ledger {
	return &ledger{changed: make(chan event.GenericEvent, 1), outcomes: map[string]outcome{}}
}

func (l *ledger) record(namespace string, p *policy, selected bool, failure error) {
	now := outcome{revision: revisionOf(p.config), selected: selected}
	if failure != nil {
		now.failure = oneLine(failure)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outcomes[namespace] != now {
		l.outcomes[namespace] = now
		l.notify()
	}
}

func (l *ledger) forget(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.outcomes, namespace)
	l.notify()
}

func (l *ledger) notify() {
	select {
	case l.changed <- event.GenericEvent{}:
	default:
	}
}

// hasSwept reports whether everything has been tried with the revision. Once true it stays so, or a steady flow of new
// namespaces could hold up the status for ever.
func (l *ledger) hasSwept(r revision, namespaces []corev1.Namespace) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	untried := func(ns corev1.Namespace) bool { return l.outcomes[ns.Name].revision != r }
	if l.outcomes[clusterScope].revision == r && !slices.ContainsFunc(namespaces, untried) {
		l.swept = r
	}
	return l.swept == r
}

// tally puts the counts and the first failures in status.
func (l *ledger) tally(status *v1alpha1.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	status.SyncedNamespaces, status.FailedNamespaces, status.Failures = 0, 0, nil
	for namespace, o := range l.outcomes {
		switch {
		case o.failure != "":
			status.Failures = append(status.Failures, v1alpha1.Failure{Namespace: namespace, Message: o.failure})
			if namespace != clusterScope {
				status.FailedNamespaces++
			}
		case o.selected:
			status.SyncedNamespaces++
		}
	}
	slices.SortFunc(status.Failures, func(a, b v1alpha1.Failure) int { return strings.Compare(a.Namespace, b.Namespace) })
	status.Failures = status.Failures[:min(len(status.Failures), mostFailures)]
}

// skippedAsForeign says which objects in namespace were left alone because they are somebody else's.
func skippedAsForeign(namespace string, results ...ensure.Result) (err error) {
	for _, result := range results {
		if result.Operation == ensure.Skipped && result.Key.Namespace == namespace && errors.Is(result.Err, ensure.ErrNotOwned) {
			err = errors.Join(err, result.Err)
		}
	}
	return err
}

func oneLine(err error) string {
	text := strings.ReplaceAll(err.Error(), "\n", "; ")
	if len(text) > longestMessage {
		text = strings.ToValidUTF8(text[:longestMessage], "") + "..."
	}
	return text
}
