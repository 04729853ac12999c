package faults_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

func TestTheCheckForLeftoversSeesAWriterThatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		rbac := ensure.New(fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
				<-proceed
				return c.Create(ctx, obj, opts...)
			},
		}).Build(), "test")
		go func() {
			_, err := rbac.Ensure(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "x"}})
			assert.NoError(t, err)
		}()
		synctest.Wait()
		assert.Error(t, noWriterRuns())

		close(proceed)
		synctest.Wait()
		assert.NoError(t, noWriterRuns())
	})
}
