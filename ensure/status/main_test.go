package status_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// server is the control plane that all tests of the package share.
var server *controlplane.ControlPlane

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	controlplane.RunTests(m, runWithServer)
}

func runWithServer(m *testing.M) (err error) {
	options := controlplane.Options{CRDPaths: []string{"testdata"}, Workloads: true}
	if server, err = controlplane.Start(context.Background(), options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	m.Run()
	return nil
}

// Backup is the owner in all tests.
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              BackupSpec   `json:"spec"`
	Status            BackupStatus `json:"status,omitzero"`
}

type BackupSpec struct {
	Schedule string             `json:"schedule,omitempty"`
	Gates    []metav1.Condition `json:"gates,omitempty"`
}

type BackupStatus struct {
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	LastRun            string             `json:"lastRun,omitempty"`
}

func (b *Backup) DeepCopyObject() runtime.Object { return b.clone() }

func (b *Backup) clone() *Backup {
	copied := *b
	copied.ObjectMeta, copied.Spec.Gates, copied.Status.Conditions = *b.DeepCopy(), slices.Clone(b.Spec.Gates), slices.Clone(b.Status.Conditions)
	return &copied
}

// schemeWith has the built-in kinds, and owner's type as the Backup of one of the groups in testdata.
func schemeWith(group string, owner client.Object) *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: group, Version: "v1"}
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(version.WithKind("Backup"), owner)
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}

// world is one test's share of the server.
type world struct {
	*testing.T
	ctx   context.Context
	ns    string
	admin client.Client
	// client has no cache, and log has its requests.
	client client.Client
	log    *requestlog.Log
}

func newWorld(t *testing.T) *world { return newWorldWith(t, schemeWith("example.com", &Backup{})) }

func newWorldWith(t *testing.T, scheme *runtime.Scheme) *world {
	t.Helper()
	t.Parallel()
	controlplane.SkipIfShort(t)
	w := &world{T: t, ctx: t.Context(), log: &requestlog.Log{}}
	var err error
	w.admin, err = client.New(server.Config(), client.Options{Scheme: scheme})
	require.NoError(t, err)
	w.client, err = client.New(w.log.Wrap(server.Config()), client.Options{Scheme: scheme})
	require.NoError(t, err)
	w.ns = create(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "ns-"}}).Name
	return w
}

func create[T client.Object](w *world, obj T) T {
	w.Helper()
	require.NoError(w, w.admin.Create(w.ctx, obj))
	return obj
}

func (w *world) createBackup(finalizers ...string) *Backup {
	w.Helper()
	return create(w, &Backup{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "nightly", Finalizers: finalizers}})
}

func (w *world) storedBackup() *Backup {
	w.Helper()
	backup := &Backup{}
	require.NoError(w, w.admin.Get(w.ctx, client.ObjectKey{Namespace: w.ns, Name: "nightly"}, backup))
	return backup
}

// requests returns those since the last call, such as "patch backups/status 200".
func (w *world) requests() (lines []string) {
	for _, r := range w.log.Take() {
		lines = append(lines, fmt.Sprintf("%s %s %d", r.Verb, r.Resource, r.Status))
	}
	return lines
}

func named(ns, name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: ns, Name: name} }

func deployment(ns, name, image string, replicas int32) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: named(ns, name), Spec: appsv1.DeploymentSpec{
		Replicas: ptr.To(replicas),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
		},
	}}
}
