package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/config"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

func namespaceSyncChapter() chapter {
	return chapter{
		title: "A whole controller: examples/namespacesync",
		play: func(ctx context.Context, s *stage) (err error) {
			if s.cluster.own == nil {
				s.say("\nSkipped on your cluster: it installs a CRD, makes namespaces and grants access across the cluster." +
					"\nRun the demo without --kubeconfig to see it.")
				return nil
			}
			p, err := newPlatform(ctx, s)
			if err != nil {
				return err
			}
			stop, err := p.startController(ctx)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, stop()) }()
			return s.play(ctx,
				scene{"The controller starts. It is to prepare each namespace that is labelled pipelines=enabled.", p.awaitStart},
				scene{"Three such namespaces appear.", p.addNamespaces},
				scene{"A registry Secret appears in team-a.", p.addSecret},
				scene{"The Secret is deleted.", p.deleteSecret},
				scene{"Somebody deletes a binding in team-b.", p.deleteBinding},
				scene{"The namespace team-c is deleted.", p.deleteNamespace},
				scene{"The configuration is deleted.", p.deleteConfiguration},
			)
		},
	}
}

// platform plays a platform team and its users. It only ever acts as they would: the controller does the rest.
type platform struct {
	*stage
	team   client.Client // knows NamespaceSync
	sent   requestlog.Log
	config *v1alpha1.NamespaceSync
	secret *corev1.Secret
}

// newPlatform installs the CRD and the configuration.
func newPlatform(ctx context.Context, s *stage) (*platform, error) {
	team, err := client.New(s.cluster.config, client.Options{Scheme: controller.ManagerOptions().Scheme})
	if err != nil {
		return nil, err
	}
	p := &platform{stage: s, team: team, secret: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "registry"}}}
	p.config = &v1alpha1.NamespaceSync{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Name}, Spec: v1alpha1.Spec{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pipelines": "enabled"}},
		SecretBindings:    []v1alpha1.SecretBinding{{SecretName: p.secret.Name}},
	}}
	crd, err := manifest.Parse("the NamespaceSync CRD", []byte(config.CRD))
	if err != nil {
		return nil, err
	}
	if err := team.Create(ctx, crd[0]); err != nil {
		return nil, err
	}
	err = eventually(ctx, func(ctx context.Context) (bool, error) {
		err := team.List(ctx, &v1alpha1.NamespaceSyncList{})
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the CRD to be served: %w", err)
	}
	return p, team.Create(ctx, p.config)
}

func (p *platform) startController(ctx context.Context) (stop func() error, err error) {
	mgr, err := manager.New(p.sent.Wrap(p.cluster.config), controller.ManagerOptions())
	if err != nil {
		return nil, err
	}
	if err := controller.Setup(ctx, mgr, controller.Options{BatchDelay: 200 * time.Millisecond}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}, nil
}

func (p *platform) awaitStart(ctx context.Context) error { return p.showStatus(ctx, 0) }

func (p *platform) addNamespaces(ctx context.Context) error {
	for _, name := range []string{"team-a", "team-b", "team-c"} {
		labelled := metav1.ObjectMeta{Name: name, Labels: p.config.Spec.NamespaceSelector.MatchLabels}
		if err := p.team.Create(ctx, &corev1.Namespace{ObjectMeta: labelled}); err != nil {
			return err
		}
	}
	if err := p.showStatus(ctx, 3); err != nil {
		return err
	}
	if err := p.showSharedBinding(ctx); err != nil {
		return err
	}
	return p.showEditAccess(ctx, "team-a", true)
}

func (p *platform) addSecret(ctx context.Context) error {
	if err := p.team.Create(ctx, p.secret); err != nil {
		return err
	}
	return p.showPullSecrets(ctx, p.secret.Name)
}

func (p *platform) deleteSecret(ctx context.Context) error {
	if err := p.team.Delete(ctx, p.secret); err != nil {
		return err
	}
	return p.showPullSecrets(ctx)
}

func (p *platform) deleteBinding(ctx context.Context) error {
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "team-b", Name: "openshift-pipelines-edit"}}
	if err := p.team.Delete(ctx, binding); err != nil {
		return err
	}
	if err := p.await(ctx, binding, func(found bool) bool { return found }); err != nil {
		return err
	}
	p.say("  RoleBinding team-b/%s is back.", binding.Name)
	return nil
}

func (p *platform) deleteNamespace(ctx context.Context) error {
	if err := p.team.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team-c"}}); err != nil {
		return err
	}
	if err := p.showStatus(ctx, 2); err != nil {
		return err
	}
	return p.showSharedBinding(ctx)
}

func (p *platform) deleteConfiguration(ctx context.Context) error {
	if err := p.team.Delete(ctx, p.config); err != nil {
		return err
	}
	if err := p.await(ctx, p.config, func(found bool) bool { return !found }); err != nil {
		return err
	}
	return p.showEditAccess(ctx, "team-a", false)
}

func (p *platform) showStatus(ctx context.Context, synced int32) error {
	status := &p.config.Status
	err := p.await(ctx, p.config, func(bool) bool {
		return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && status.SyncedNamespaces == synced
	})
	if err == nil {
		p.say("  The status is Ready, with %s synced.", count(int(synced), "namespace"))
	}
	return err
}

func (p *platform) showPullSecrets(ctx context.Context, names ...string) error {
	account := pipelineAccount(p.secret.Namespace)
	err := p.await(ctx, account, func(bool) bool {
		return slices.EqualFunc(account.ImagePullSecrets, names, func(ref corev1.LocalObjectReference, name string) bool { return ref.Name == name })
	})
	if err == nil {
		p.say("  ServiceAccount %s/%s has the pull secrets %v.", account.Namespace, account.Name, names)
	}
	return err
}

func (p *platform) showSharedBinding(ctx context.Context) error {
	var binding rbacv1.ClusterRoleBinding
	if err := p.team.Get(ctx, client.ObjectKey{Name: "openshift-pipelines-clusterinterceptors"}, &binding); err != nil {
		return err
	}
	var accounts []string
	for _, subject := range binding.Subjects {
		accounts = append(accounts, subject.Namespace+"/"+subject.Name)
	}
	slices.Sort(accounts)
	p.say("  The shared ClusterRoleBinding holds %s.", strings.Join(accounts, ", "))
	return nil
}

func (p *platform) showEditAccess(ctx context.Context, namespace string, want bool) error {
	if !p.cluster.own.HasControllers() {
		return nil // nothing fills in the aggregated role edit
	}
	return p.showAccess(ctx, pipelineAccount(namespace), namespace, want)
}

// await reads obj until done says so, and then prints what the controller wrote meanwhile.
func (p *platform) await(ctx context.Context, obj client.Object, done func(found bool) bool) error {
	err := eventually(ctx, func(ctx context.Context) (bool, error) {
		err := p.team.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		return done(err == nil), client.IgnoreNotFound(err)
	})
	if err != nil {
		return fmt.Errorf("wait for the controller to see to %s: %w", obj.GetName(), err)
	}
	var kinds []string
	times := map[string]int{}
	for _, write := range p.sent.Take().Writes() {
		if kind := write.Verb + " " + write.Resource; write.Resource != "events" {
			if times[kind]++; times[kind] == 1 {
				kinds = append(kinds, kind)
			}
		}
	}
	for _, kind := range kinds {
		p.say("  %s  [%s]", kind, count(times[kind], "request"))
	}
	return nil
}

func pipelineAccount(namespace string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pipeline"}}
}
