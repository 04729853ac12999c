package kinds_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

func TestACopyEqualsItsObjectWhateverWasCopiedBeforeOrIsChangedAfter(t *testing.T) {
	objects := func() (all []client.Object) {
		for _, labels := range []map[string]string{nil, {}, {"a": "1"}, {"a": "2"}} {
			meta := metav1.ObjectMeta{Name: "x", Labels: labels}
			all = append(all, &corev1.ServiceAccount{ObjectMeta: meta}, &corev1.Secret{ObjectMeta: meta},
				&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: []rbacv1.Subject{{Name: "a"}}})
		}
		one := []string{"a"}
		for _, rules := range [][]rbacv1.PolicyRule{
			nil, {}, {{}}, {{}, {}}, {{ResourceNames: []string{}}},
			{{ResourceNames: one}}, {{Verbs: one}}, {{APIGroups: one}}, {{Resources: one}}, {{NonResourceURLs: one}},
		} {
			all = append(all, &rbacv1.Role{Rules: rules})
		}
		return all
	}
	for _, earlier := range objects() {
		for _, want := range objects() {
			var copier kinds.Copier
			copier.Copy(earlier)
			given := object.Copy(want)
			copied := copier.Copy(given)

			clear(given.GetLabels())
			if role, ok := given.(*rbacv1.Role); ok && len(role.Rules) > 0 {
				clear(role.Rules[0].Verbs)
				clear(role.Rules)
			}
			assert.Equal(t, want, copied)
		}
	}
}
