package ensuretest

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Conflict wraps c so that its first n updates, patches and deletes are not sent, and fail with a Conflict, as if
// another writer had come first.
func Conflict(c client.Client, n int) client.Client {
	var seen atomic.Int64
	return &hooked{c, func(_ context.Context, r Request, _ client.Object) error {
		if (r.Verb == "update" || r.Verb == "patch" || r.Verb == "delete") && seen.Add(1) <= int64(n) {
			return apierrors.NewConflict(schema.GroupResource{Resource: r.Kind}, r.Key.Name, errors.New("injected by ensuretest.Conflict"))
		}
		return nil
	}}
}
