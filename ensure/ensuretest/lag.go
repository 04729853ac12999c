package ensuretest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Lagging is a client that reads like a cache whose watches have stalled. It is safe for concurrent use.
type Lagging struct {
	client.Client
	live client.Client

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]snapshot
}

type snapshot map[client.ObjectKey]*unstructured.Unstructured

// Lag wraps c, which should have no cache of its own. The first time that a kind is read or written it is listed, and
// its reads are answered from that list until CatchUp. Writes go through, and so do Unstructured reads, as on a
// manager's client. So do lists by field, which only c's indexes can answer.
func Lag(c client.Client) *Lagging {
	l := &Lagging{live: c, kinds: map[schema.GroupVersionKind]snapshot{}}
	l.Client = hooked{c, func(ctx context.Context, r Request, obj client.Object) error {
		if obj != nil && r.writes() {
			_, _, _ = l.snapshot(ctx, obj) // a kind that cannot be listed, such as a review, can still be written
		}
		return nil
	}}
	return l
}

// CatchUp shows all that has been written so far. From the next use of a kind, it lags again.
func (l *Lagging) CatchUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.kinds)
}

// Get implements client.Reader.
func (l *Lagging) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, live := obj.(runtime.Unstructured); live {
		return l.live.Get(ctx, key, obj, opts...)
	}
	objects, gvk, err := l.snapshot(ctx, obj)
	if err != nil {
		return err
	}
	if namespaced, err := l.IsObjectNamespaced(obj); err == nil && !namespaced {
		key.Namespace = ""
	}
	found, ok := objects[key]
	if !ok {
		return apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, key.Name)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(found.DeepCopy().Object, obj)
}

// List implements client.Reader.
func (l *Lagging) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(opts)
	if _, live := list.(runtime.Unstructured); live || options.FieldSelector != nil {
		return l.live.List(ctx, list, opts...)
	}
	objects, gvk, err := l.snapshot(ctx, list)
	if err != nil {
		return err
	}
	matching := listOf(gvk)
	for _, key := range slices.SortedFunc(maps.Keys(objects), func(a, b client.ObjectKey) int { return strings.Compare(a.String(), b.String()) }) {
		if (options.Namespace == "" || options.Namespace == key.Namespace) &&
			(options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(objects[key].GetLabels()))) {
			matching.Items = append(matching.Items, *objects[key].DeepCopy())
		}
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(matching.UnstructuredContent(), list)
}

func (l *Lagging) snapshot(ctx context.Context, objectOrList runtime.Object) (snapshot, schema.GroupVersionKind, error) {
	gvk, err := l.GroupVersionKindFor(objectOrList)
	if err != nil {
		return nil, gvk, err
	}
	if meta.IsListType(objectOrList) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds[gvk] == nil {
		all := listOf(gvk)
		if err := l.live.List(ctx, all); err != nil {
			return nil, gvk, fmt.Errorf("ensuretest.Lag cannot list every %s: %w", gvk.Kind, err)
		}
		l.kinds[gvk] = snapshot{}
		for i := range all.Items {
			l.kinds[gvk][client.ObjectKeyFromObject(&all.Items[i])] = &all.Items[i]
		}
	}
	return l.kinds[gvk], gvk, nil
}

func listOf(item schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(item.GroupVersion().WithKind(item.Kind + "List"))
	return list
}
