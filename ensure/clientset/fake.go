package clientset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
)

// isFake knows client-go's fake by its nil REST client, so also inside a test's own wrapper, and without linking it.
func isFake(cs kubernetes.Interface) bool {
	restClient, ok := cs.CoreV1().RESTClient().(*rest.RESTClient)
	return ok && restClient == nil
}

// withFakeVersion returns a copy of obj whose resourceVersion is a hash of its content. The fake keeps no versions, and
// ensure needs them to lock a write and to tell whether it changed anything. A counter would miss the changes that a test
// makes on the fake directly, and would have to be stored in objects that the test compares.
func withFakeVersion(obj client.Object) client.Object {
	if isNil(obj) {
		return nil
	}
	// Copies of one version may differ in these, as when an informer strips managedFields.
	content := object.Copy(obj)
	content.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	content.SetManagedFields(nil)
	content.SetResourceVersion("")
	text, _ := json.Marshal(content) // API types always marshal
	hash := sha256.Sum256(text)

	obj = object.Copy(obj)
	obj.SetResourceVersion(fmt.Sprintf("fake-%x", hash[:8]))
	return obj
}

// fakeResource adds versions, optimistic locks and dry runs to a fake's resource. The fake itself would store a dry run,
// so that the check before a Recreate could create the object, and that before a delete would delete it.
type fakeResource struct {
	fake   resource
	kind   kind
	writes *sync.Mutex
}

func (r fakeResource) Get(ctx context.Context, name string, opts metav1.GetOptions) (client.Object, error) {
	return versioned(r.fake.Get(ctx, name, opts))
}

func (r fakeResource) List(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	if opts.FieldSelector != "" {
		return nil, apierrors.NewBadRequest("client-go's fake would ignore the field selector: select by label")
	}
	list, err := r.fake.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	list = list.DeepCopyObject() // it may be a reactor's own
	return list, meta.EachListItem(list, func(item runtime.Object) error {
		obj, err := asObject(item)
		if err == nil {
			obj.SetResourceVersion(withFakeVersion(obj).GetResourceVersion())
		}
		return err
	})
}

func (r fakeResource) Create(ctx context.Context, obj client.Object, opts metav1.CreateOptions) (client.Object, error) {
	r.writes.Lock()
	defer r.writes.Unlock()
	if len(opts.DryRun) == 0 {
		return versioned(r.fake.Create(ctx, obj, opts))
	}
	_, err := r.fake.Get(ctx, obj.GetName(), metav1.GetOptions{})
	if err == nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource, obj.GetName())
	}
	return obj, client.IgnoreNotFound(err)
}

func (r fakeResource) Update(ctx context.Context, obj client.Object, opts metav1.UpdateOptions) (client.Object, error) {
	r.writes.Lock()
	defer r.writes.Unlock()
	live, err := r.fake.Get(ctx, obj.GetName(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if err := r.checkLock(live, obj.GetUID(), obj.GetResourceVersion()); err != nil || len(opts.DryRun) > 0 {
		return obj, err
	}
	obj = object.Copy(obj)
	obj.SetResourceVersion(live.GetResourceVersion())
	return versioned(r.fake.Update(ctx, obj, opts))
}

// Patch applies the patch here, to check its lock, and sends the fake the difference as a merge patch without one.
func (r fakeResource) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, _ ...string) (client.Object, error) {
	if pt != types.JSONPatchType && pt != types.MergePatchType {
		return nil, errs.Errorf(errors.ErrUnsupported, "%s is not supported on client-go's fake: use a JSON or merge patch, or a real API server", pt)
	}
	r.writes.Lock()
	defer r.writes.Unlock()
	live, err := r.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	before := &unstructured.Unstructured{}
	if err := convert(live, before, r.kind.gvk); err != nil {
		return nil, err
	}
	after, err := patched(before, pt, data)
	if err != nil {
		return nil, apierrors.NewInvalid(r.kind.gvk.GroupKind(), name, field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error())})
	}
	if err := r.checkLock(live, after.GetUID(), after.GetResourceVersion()); err != nil || len(opts.DryRun) > 0 {
		return after, err
	}
	if data, err = client.MergeFrom(before).Data(after); err != nil {
		return nil, err
	}
	return versioned(r.fake.Patch(ctx, name, types.MergePatchType, data, opts))
}

func (r fakeResource) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	r.writes.Lock()
	defer r.writes.Unlock()
	live, err := r.fake.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	lock := ptr.Deref(opts.Preconditions, metav1.Preconditions{})
	if err := r.checkLock(live, ptr.Deref(lock.UID, ""), ptr.Deref(lock.ResourceVersion, "")); err != nil || len(opts.DryRun) > 0 {
		return err
	}
	opts.Preconditions = nil
	return r.fake.Delete(ctx, name, opts)
}

// checkLock is the server's check of a write's UID and resourceVersion, either of which may be unset.
func (r fakeResource) checkLock(live client.Object, uid types.UID, version string) error {
	if isNil(live) {
		return errNoReply()
	}
	replaced := uid != "" && uid != live.GetUID()
	changed := version != "" && version != withFakeVersion(live).GetResourceVersion()
	if replaced || changed {
		return apierrors.NewConflict(r.kind.resource, live.GetName(), errors.New("the object has been modified"))
	}
	return nil
}

func versioned(obj client.Object, err error) (client.Object, error) {
	if err != nil {
		return nil, err
	}
	return withFakeVersion(obj), nil
}

func patched(obj *unstructured.Unstructured, pt types.PatchType, data []byte) (*unstructured.Unstructured, error) {
	text, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if pt == types.MergePatchType {
		text, err = jsonpatch.MergePatch(text, data)
	} else {
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(data); err == nil {
			text, err = operations.Apply(text)
		}
	}
	if err != nil {
		return nil, err
	}
	result := &unstructured.Unstructured{}
	return result, result.UnmarshalJSON(text)
}
