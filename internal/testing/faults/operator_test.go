package faults_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// edition is a release of the keepers' or the deployers' operator, by the names that it makes claims under.
type edition struct{ manager, scope string }

var original = edition{"locksmith", "first"}

// upgrades succeed the original. They rename the manager, the scope, or both.
func upgrades() []edition {
	return []edition{{"keysmith", original.scope}, {original.manager, "second"}, {"keysmith", "second"}}
}

// former returns what an upgrade gives to Succeeds.
func (e edition) former() (former ownership.Claim) {
	if e.manager != original.manager {
		former.Manager = original.manager
	}
	if e.scope != original.scope {
		former.Scope = original.scope
	}
	return former
}

// operator is the keepers' part of a replica. Each edition has an Ensurer of its own, as it would be another process.
type operator struct {
	editions  map[edition]*ensure.Ensurer
	live      client.Reader
	collector *ensure.Collector
}

func (r *run) newOperator(t *testing.T, config *rest.Config, informers client.Reader, concurrency int) *operator {
	config = rest.CopyConfig(config)
	config.Wrap(r.confined)
	live, cached := r.clients(t, config, informers)
	common := []ensure.Option{
		ensure.Manages(&corev1.Secret{}, &rbacv1.RoleBinding{}), ensure.InNamespaces(r.namespace, r.keepersNamespace), ensure.Concurrency(concurrency),
		ensure.Allow(access.Anywhere()),
	}
	o := &operator{live: live, editions: map[edition]*ensure.Ensurer{original: ensure.New(cached, original.manager, common...)}}
	for _, e := range upgrades() {
		o.editions[e] = ensure.New(cached, e.manager, common...).With(ensure.Succeeds(e.former()))
	}

	// The edition that has only renamed the manager collects for both names.
	var err error
	o.collector, err = o.editions[upgrades()[0]].With(ensure.Reader(live), ensure.Trust(func(ownership.Ref, client.Object) bool { return true })).
		Collector(ensure.CollectorOptions{Owners: []client.Object{&corev1.ConfigMap{}}, Grace: time.Nanosecond})
	require.NoError(t, err)
	return o
}

// confined reports a request that Roles in the operator's two namespaces could not allow, and has access reviews say so.
// Real Roles would not do: a server that has just restarted refuses for a moment what they grant.
func (r *run) confined(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		path := request.URL.Path
		if strings.HasSuffix(path, "/selfsubjectaccessreviews") {
			return r.answerReview(request)
		}
		within := func(namespace string) bool { return strings.Contains(path, "/namespaces/"+namespace+"/") }
		if !within(r.namespace) && !within(r.keepersNamespace) && !strings.HasSuffix(path, "/selfsubjectreviews") {
			r.violate(fmt.Errorf("%s %s is outside InNamespaces", request.Method, path))
		}
		return next.RoundTrip(request)
	})
}

func (r *run) answerReview(request *http.Request) (*http.Response, error) {
	var review authorizationv1.SelfSubjectAccessReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		return nil, err
	}
	namespace := review.Spec.ResourceAttributes.Namespace
	review.Status.Allowed = namespace == r.namespace || namespace == r.keepersNamespace
	body, err := json.Marshal(&review)
	return jsonResponse(request, http.StatusCreated, string(body)), err
}

// collect sweeps twice, since the first sweep only notes which owners are gone.
func (r *run) collect(on *replica) {
	for range 2 {
		results, err := on.operator.collector.Sweep(on.ctx)
		r.countKeepers(err)
		r.coverage.note("the Collector", results)
		if err != nil && !mentionsFault(err) {
			r.violate(fmt.Errorf("the Collector failed for no fault: %w", err))
		}
	}
}

// orphans returns a claim of the keepers' operator whose owner has gone.
func (r *run) orphans() error {
	var secrets corev1.SecretList
	var bindings rbacv1.RoleBindingList
	var objects []client.Object
	for _, namespace := range []string{r.namespace, r.keepersNamespace} {
		for _, list := range []client.ObjectList{&secrets, &bindings} {
			if err := r.admin.List(r.ctx, list, client.InNamespace(namespace)); err != nil {
				return err
			}
		}
		for i := range secrets.Items {
			objects = append(objects, secrets.Items[i].DeepCopy())
		}
		for i := range bindings.Items {
			objects = append(objects, bindings.Items[i].DeepCopy())
		}
	}
	for _, obj := range objects {
		for _, c := range claimsOn(obj) {
			if isKeepers(obj) && !isStrangers(obj) && r.read(place{c.Owner.Kind, c.Owner.Name}) == nil {
				return fmt.Errorf("%s still has a claim of %s", obj.GetName(), c.Owner)
			}
		}
	}
	return nil
}
