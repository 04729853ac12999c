package ensure_test

import (
	"context"
	"errors"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// This file runs other files' tests again through package clientset. A world tells by its test's name which client to use.

// coreTests need nothing that a fake lacks.
func coreTests() []func(*testing.T) {
	return []func(*testing.T){
		TestRulesInAnotherOrderAndGroupingCauseNoWrite,
		TestRulesAreReplacedUnlessTheyAreAdditive,
		TestAServiceAccountKeepsThePullSecretThatThePlatformAdded,
		TestConfigMapDataIsMergedByKey,
		TestSecretStringDataWinsAndAnUnsetTypeIsNoOpinion,

		TestEnsureCreatesWithOneRequestAndThenMakesNone,
		TestEnsureLeavesAnotherToolsLabelWithoutAWrite,
		TestEnsureRefreshesAStaleLabelAndKeepsOthers,
		TestEnsureUpgradesAnObjectFromBeforeLabelsWereManaged,
		TestEnsureRetriesWhateverARaceLooksLike,
		TestEnsureGivesUpAsTheRetryPolicySays,
		TestALiveObjectIsAValidDesiredObjectForAnotherNamespace,
		TestOwnerReferencesAndFinalizersAreSetOnCreationOnly,
		TestANamespaceOnAClusterScopedObjectIsIgnored,
		TestADeleteNeverHitsAnObjectThatChangedMeanwhile,

		TestPruneStaleRemovesItsOwnMetadataAndKeepsOthers,
		TestPruneStaleRemovesOnlyTheEntriesThatItAdded,
		TestAnEntryGoesWithTheLastRecordThatListsIt,
		TestARemovedSubjectLeavesTheRecord,
		TestWithoutRemovesKeysWhoeverSetThem,
		TestEnsureMetadataPrunesNothingButMetadata,
		TestEnsureMetadataTakesAnyKindInAnyForm,

		TestSyncCreatesInOrderRestsAndPrunesInReverse,
		TestASetThatCannotBeUnderstoodWritesNothing,
		TestAFailedOrKeptMemberIsNotPrunedAndFailsAlone,
		TestABindingNeverGrantsAStrangersRulesOrToAStranger,
		TestOnlyATransientErrorPostponesPruningAndOnlyInItsNamespace,
		TestSyncPrunesWhatTheCacheHasNotSeenYet,
		TestManagersAndScopesOfOneOwnerLeaveEachOtherAlone,
		TestAnUpgradeAdoptsWhatIsWantedAndPrunesOnlyWhatMatches,
		TestADryRunOfASetWritesNothing,

		TestTheFinalizerIsAddedOnlyWhereGarbageCollectionFallsShort,
		TestAStaleOwnerGetsItsFinalizerButStaysStale,
	}
}

// serverTests need an API server's authorization, admission, status codes or controllers.
func serverTests() []func(*testing.T) {
	return []func(*testing.T){
		TestAnAggregatedRoleIsLeftToTheCluster,
		TestEnsureKeepsBothChangesAfterARealConflict,
		TestDryRunShowsTheDiffAndStoresNothing,
		TestDependentsAnywhereStayWithTheirOwnerAndGoWithIt,
		TestATerminatingNamespaceDoesNotHoldUpTheOthers,
		TestAStatusUpdateStraightAfterSyncSucceeds,
		TestNothingThatWouldLeakIsMadeWithoutTheFinalizer,
		TestFinalizeWorksForAnOwnerOfAKindThatIsNotServed,
		TestARefusedReleaseKeepsTheFinalizerAndTheBindingsRole,
		TestAKindThatCannotBeListedKeepsTheFinalizer,
		TestAProxys404IsNotTakenForAbsence,
	}
}

// Other tests run coreTests without a cache on a fake, and with one on the server. This one adds each sort of live read.
func TestThroughAClientset(t *testing.T) {
	runAgain(t, []func(*testing.T){
		TestEnsureKeepsBothChangesAfterARealConflict,
		TestEnsureMetadataTakesAnyKindInAnyForm,
		TestSyncCreatesInOrderRestsAndPrunesInReverse,
		TestAKindThatCannotBeListedKeepsTheFinalizer,
		TestAProxys404IsNotTakenForAbsence,
		TestAnEmptyListOfNamesNeverGrantsEveryObject,
	})
}

func TestSlowEveryTestThroughAClientset(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	runAgain(t, append(coreTests(), serverTests()...))
}

// Here the tests' assertions of no request hold for reads too.
func TestThroughAClientsetWithInformers(t *testing.T) {
	runAgain(t, append(coreTests(), serverTests()...))
}

func TestThroughAFakeClientset(t *testing.T) {
	runAgain(t, coreTests())
}

func TestEveryCallWorksOnTheFakeClientset(t *testing.T) {
	t.Parallel()
	others := clientset.Dynamic(dynamicfake.NewSimpleDynamicClient(clientgoscheme.Scheme), testrestmapper.TestOnlyStaticRESTMapper(clientgoscheme.Scheme))
	tryEveryCall(t, clientset.Client(fake.NewClientset(&corev1.Namespace{ObjectMeta: named("", "ns")}), others))
}

func runAgain(t *testing.T, tests []func(*testing.T)) {
	t.Parallel()
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(path.Ext(name), "."), test)
	}
}

func sharedInformers() clientset.Option {
	return clientset.Informers(server.informers, settledKinds()...)
}

// adapter is how a world uses package clientset, or memory. Its fields are nil on the real server.
type adapter struct {
	fake      *fake.Clientset
	memory    *memoryStore
	fakeAdmin client.Client
}

func (w *world) chooseAdapter() {
	switch root, _, _ := strings.Cut(w.Name(), "/"); root {
	case "TestThroughAClientset", "TestSlowEveryTestThroughAClientset":
		w.adapter, w.cache, w.log = &adapter{}, nil, writesLog{w.log}
	case "TestThroughAClientsetWithInformers":
		// Its user may read nothing, so that what it finds has come from the informers.
		cached := clientset.Client(kubernetes.NewForConfigOrDie(server.ConfigAs("nobody")), sharedInformers())
		w.adapter, w.cache, w.log = &adapter{}, cached, informedLog{w.log}
	case "TestThroughAFakeClientset":
		cs := fake.NewClientset()
		w.adapter, w.cache, w.log = &adapter{fake: cs, fakeAdmin: adminOf(cs)}, nil, writesLog{fakeLog{w.log, cs}}
	}
}

func (w *world) connectAdapter(config *rest.Config, cached bool) client.WithWatch {
	if w.isInMemory() {
		return w.adapter.memory.connect(cached)
	}
	if w.adapter.fake != nil {
		return unwatched{clientset.Client(w.adapter.fake)}
	}
	config = w.log.Wrap(config)
	opts := []clientset.Option{clientset.Dynamic(dynamic.NewForConfigOrDie(config), server.admin.RESTMapper())}
	if cached {
		opts = append(opts, sharedInformers())
	}
	return unwatched{clientset.Client(kubernetes.NewForConfigOrDie(config), opts...)}
}

// unwatched lets the adapter pass where a test takes a client.WithWatch, as interceptors do.
type unwatched struct{ client.Client }

func (unwatched) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	return nil, errors.ErrUnsupported
}

// adminOf returns a client of cs's objects that leaves no actions on cs. Like the server, it gives a new object a UID,
// and moves a Secret's stringData to its data.
func adminOf(cs *fake.Clientset) client.Client {
	admin := &fake.Clientset{}
	admin.AddReactor("create", "*", func(action clienttesting.Action) (bool, apiruntime.Object, error) {
		obj := action.(clienttesting.CreateAction).GetObject()
		obj.(client.Object).SetUID(types.UID(uniqueName("uid")))
		if s, ok := obj.(*corev1.Secret); ok {
			moveStringData(s)
		}
		return false, nil, nil
	})
	admin.AddReactor("*", "*", clienttesting.ObjectReaction(cs.Tracker()))
	return clientset.Client(admin)
}

// writesLog is the log of a client without a cache, where every call reads.
type writesLog struct{ requestLog }

func (l writesLog) Take() requestlog.Requests { return l.requestLog.Take().Writes() }

// informedLog leaves out one request: the get with which the adapter confirms that an object to be created is missing.
type informedLog struct{ requestLog }

func (l informedLog) Take() (kept requestlog.Requests) {
	all := l.requestLog.Take()
	for i, r := range all {
		confirmsMiss := r.Verb == "get" && i+1 < len(all) && all[i+1].Verb == "create" && all[i+1].Name == r.Name
		if !confirmsMiss {
			kept = append(kept, r)
		}
	}
	return kept
}

// fakeLog shows a fake's actions as requests.
type fakeLog struct {
	requestLog
	cs *fake.Clientset
}

func (l fakeLog) Take() (requests requestlog.Requests) {
	for _, action := range l.cs.Actions() {
		r := requestlog.Request{Verb: action.GetVerb(), Resource: action.GetResource().Resource, Namespace: action.GetNamespace()}
		switch action := action.(type) {
		case clienttesting.CreateAction:
			r.Name = action.GetObject().(metav1.Object).GetName()
		case clienttesting.GetAction: // patches and deletes have its methods too
			r.Name = action.GetName()
		}
		requests = append(requests, r)
	}
	l.cs.ClearActions()
	return requests
}
