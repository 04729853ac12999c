package ensure

import (
	"context"
	"errors"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// look is a call's first, free look at its object, which is nil if there is none. The object may be the cache's own.
// trusted is false if there was nothing to look at, or if what there was may be behind our own write.
func (cl *cluster) look(ctx context.Context, c *call) (seen client.Object, trusted bool, err error) {
	if seen = c.seen; seen == nil {
		if c.opts.isUncached(c.kind) || c.kind.form == ownerForm {
			return nil, false, nil
		}
		seen = c.kind.empty()
		if err := cl.client.Get(ctx, c.key, seen, cl.getOptions...); err != nil {
			if !apierrors.IsNotFound(err) {
				return nil, false, cacheError(c.kind, err)
			}
			seen = nil
		}
	}
	return seen, cl.memory.Trusts(c.memoryKey(), versionOf(seen)), nil
}

func cacheError(k *kind, err error) error {
	if statusOf(err).Code != 0 && !apierrors.IsTimeout(err) {
		return err // the client has no cache, and the server's answer says it all
	}
	return fail(nil, "reading it failed (%w): a cache needs the rights to list and watch every %s, so grant them or use ensure.Uncached", err, k.gvk.Kind)
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}

// getLive reads from the API server. It returns nil if there is no such object.
func (cl *cluster) getLive(ctx context.Context, s *settings, k *kind, key client.ObjectKey) (client.Object, error) {
	obj := k.empty()
	var err error
	if s.reader != nil {
		err = s.reader.Get(ctx, key, obj, pastCache{})
	} else {
		loose := &unstructured.Unstructured{}
		loose.SetGroupVersionKind(k.gvk)
		if err = cl.client.Get(ctx, key, loose, pastCache{}); err == nil {
			obj, err = k.fromUnstructured(loose)
		}
	}
	switch {
	case err == nil:
		return obj, nil
	case apierrors.IsNotFound(err) && !k.isStray404(err):
		return nil, nil
	}
	return nil, err
}

// isStray404 reports a 404 that is not the server's, such as a proxy's. Taken for absence, it would pass for a
// revocation. A kind without built-in rules may really be answered so, once its CRD is gone.
func (k *kind) isStray404(err error) bool {
	return k.form == builtIn && apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err)
}

func (k *kind) fromUnstructured(loose *unstructured.Unstructured) (client.Object, error) {
	obj := k.empty()
	if _, ok := obj.(*unstructured.Unstructured); ok {
		return loose, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, obj)
}

// list returns the matching objects in all namespaces. Unless live is set they may be the cache's own.
func (cl *cluster) list(ctx context.Context, s *settings, k *kind, live bool, match client.ListOption) (objects []client.Object, err error) {
	const pageSize = 500
	reader, opts, convert := client.Reader(cl.client), []client.ListOption{match, client.UnsafeDisableDeepCopy}, false
	if live {
		opts = []client.ListOption{match, pastCache{}, client.Limit(pageSize)}
		if convert = s.reader == nil; !convert {
			reader = s.reader
		}
	}
	for next := opts; ; {
		page := k.emptyList(s.scheme, convert)
		if err := reader.List(ctx, page, next...); k.form != builtIn && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err)) {
			return nil, nil // the kind is not served, so there is no such object
		} else if err != nil {
			return nil, err
		}
		err := meta.EachListItem(page, func(item runtime.Object) (err error) {
			obj, ok := item.(client.Object)
			if !ok {
				return errors.New("the list holds something that is no object")
			}
			if convert {
				obj, err = k.fromUnstructured(obj.(*unstructured.Unstructured))
			}
			objects = append(objects, obj)
			return err
		})
		if err != nil || !live || page.GetContinue() == "" {
			return objects, err
		}
		next = append(slices.Clip(opts), client.Continue(page.GetContinue()))
	}
}

func (k *kind) emptyList(scheme *runtime.Scheme, loose bool) client.ObjectList {
	gvk := k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List")
	var list client.ObjectList = &unstructured.UnstructuredList{}
	switch {
	case loose || k.form == unstructuredForm:
	case k.form == metadataForm:
		list = &metav1.PartialObjectMetadataList{}
	default:
		made, _ := scheme.New(gvk)
		if typed, ok := made.(client.ObjectList); ok {
			return typed
		}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list
}

// pastCache keeps a request out of the read-your-writes mode of newer controller-runtime, which would start an informer
// for it, and wait for a dry run to show up. The oldest supported version lacks the field, hence the reflection.
type pastCache struct{}

func (pastCache) ApplyToGet(o *client.GetOptions)   { disableReadYourWrites(o) }
func (pastCache) ApplyToList(o *client.ListOptions) { disableReadYourWrites(o) }

func disableReadYourWrites[Options any](options *Options) {
	if field := reflect.ValueOf(options).Elem().FieldByName("DisableReadYourWritesConsistency"); field.Kind() == reflect.Bool {
		field.SetBool(true)
	}
}
