// Package snippet declares what the Go snippets of the README and the docs take for granted.
package snippet

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ensure/metrics"
	"github.com/rbackit/rbackit/ensure/status"
	"github.com/rbackit/rbackit/merge"
	"github.com/rbackit/rbackit/ownership"
)

type Backup struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Spec struct {
		SecretNames        []string
		Monitoring, Paused bool
		Expires            metav1.Time
	}
	Status struct{ Conditions []metav1.Condition }
}

func (b *Backup) DeepCopyObject() runtime.Object { return b }

// Reconciler embeds an interface, so that it has the method Reconcile whether or not the snippet declares one.
type Reconciler struct {
	reconcile.ObjectReconciler[*Backup]
	client client.Client
	rbac   *ensure.Ensurer
}

var (
	ctx        context.Context
	mgr        ctrl.Manager
	c          client.Client
	scheme     *runtime.Scheme
	reconciler *Reconciler
	rbac       *ensure.Ensurer
	set        *ensure.Set

	backup         *Backup
	account        *corev1.ServiceAccount
	binding        *rbacv1.RoleBinding
	role           *rbacv1.Role
	config         *corev1.ConfigMap
	generated      *corev1.Secret
	deployment     *appsv1.Deployment
	job            *batchv1.Job
	serviceMonitor client.Object

	newPassword   func() string
	connection    func(password []byte) *corev1.Secret
	readerRole    func(namespace string) *rbacv1.Role
	readerBinding func(namespace string, account *corev1.ServiceAccount) *rbacv1.RoleBinding
	newReconciler func(client.Client) reconcile.Reconciler

	_ = []any{errors.Is, fmt.Println, time.Until, fake.NewClientBuilder, ctrlmetrics.Registry,
		ensuretest.Record, metrics.Register, status.Of, merge.Pod, ownership.Set}
)

// For the page on permissions.
var (
	envtestConfig *rest.Config
	runScenarios  func(*testing.T, *rest.Config)

	_ = []any{access.In, accesstest.Record, authenticationv1.UserInfo{}}
)

// For an operator that is built on client-go.
var (
	cs            kubernetes.Interface
	dynamicClient dynamic.Interface

	_ = []any{memory.NewMemCacheClient, informers.NewSharedInformerFactory, restmapper.NewDeferredDiscoveryRESTMapper, clientset.Client}
)
