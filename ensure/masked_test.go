package ensure_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func TestTheValuesOfASecretAreMaskedThoughTheCallHasOnlyItsMetadata(t *testing.T) {
	w := newWorld(t)
	const value, earlier = "correct-horse", "battery-staple"
	db := create(w, annotated(secret(w.ns, "db", strs{"password": value}), strs{corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"` + earlier + `"}}`}))
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if old, ok := r.Old.(*corev1.Secret); ok {
			return fmt.Errorf("%s must stay, as %s did", old.Data["password"], earlier)
		}
		return nil
	})
	metadata := ofKind(partial("", db, strs{"a": "b"}), corev1.SchemeGroupVersion.WithKind("Secret"))
	trimming := w.behindTrimmingCache(func(obj client.Object) {
		if s, ok := obj.(*corev1.Secret); ok {
			s.Data, s.Annotations = nil, nil
		}
	})
	blind := ensure.New(w.connect(w.operator(rule("patch", "secrets"), ruleIn(rbacv1.GroupName, "list", "roles")), nil), manager, ensure.Manages(&rbacv1.Role{}))

	for name, err := range map[string]error{
		"an owner":                      errorOf(w.byDefault().For(db).Add(role(w.ns, "x"), ensure.Shared()).Sync(w.ctx)),
		"an owner that may not be read": errorOf(blind.For(db).Add(role(w.ns, "x"), ensure.Shared()).Sync(w.ctx)),
		"metadata":                      errorOf(w.byDefault().EnsureMetadata(w.ctx, metadata)),
		"a delete from a trimmed cache": errorOf(trimming.EnsureAbsent(w.ctx, db)),
	} {
		assert.Equal(t, "AdmissionDenied", ensure.Result{Err: err}.Reason(), "%s: %v", name, err)
		assert.NotContains(t, fmt.Sprint(err), value, name)
		assert.NotContains(t, fmt.Sprint(err), earlier, name)
	}
}
