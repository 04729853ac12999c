package kinds

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
)

// Normalise returns a user's desired object in k's form, and with nothing left for the server to convert.
func (k *Kind) Normalise(desired client.Object) (client.Object, error) {
	switch typed := desired.(type) {
	case *unstructured.Unstructured:
		converted, err := k.convert(typed)
		if err != nil {
			return nil, conversionError(err)
		}
		desired = converted
	case *metav1.PartialObjectMetadata:
		if k.Form != MetadataOnly {
			return nil, errs.Errorf(errs.ErrInvalid, "a PartialObjectMetadata has no body to ensure: use EnsureMetadata")
		}
	}
	if secret, ok := desired.(*corev1.Secret); ok {
		return withoutStringData(secret), nil
	}
	return desired, nil
}

// FromUnstructured returns an object that the server sent in k's form.
func (k *Kind) FromUnstructured(u *unstructured.Unstructured) (client.Object, error) {
	obj := k.New()
	if _, ok := obj.(*unstructured.Unstructured); ok {
		return u, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj)
}

// convert goes through JSON because a hand-written Unstructured may hold values that its own methods panic on or skip.
func (k *Kind) convert(desired *unstructured.Unstructured) (client.Object, error) {
	text, err := json.Marshal(desired.Object)
	if err != nil {
		return nil, err
	}
	converted := k.New()
	if k.Form != BuiltIn {
		if err := json.Unmarshal(text, &metav1.PartialObjectMetadata{}); err != nil {
			return nil, err
		}
		return converted, json.Unmarshal(text, converted)
	}
	// Unknown fields are refused, since a misspelt resourceNames would grant every object. A copy of a live object is
	// exempt: it may have the fields of a newer server.
	unknown, err := strictjson.UnmarshalStrict(text, converted)
	if err == nil && !object.IsLiveCopy(converted) {
		err = errors.Join(unknown...)
	}
	return converted, err
}

// conversionError puts the decoder's complaints in the words of a manifest.
func conversionError(err error) error {
	if errors.As(err, new(base64.CorruptInputError)) {
		return errs.Errorf(errs.ErrInvalid, "a value of data or binaryData is not base64: encode it, or use stringData in a Secret and data in a ConfigMap")
	}
	var mistyped *json.UnmarshalTypeError
	if !errors.As(err, &mistyped) {
		return errs.Errorf(errs.ErrInvalid, "%w: correct the object", err)
	}
	shape := "a " + mistyped.Type.Kind().String()
	switch mistyped.Type.Kind() {
	case reflect.Slice:
		shape = "a list"
	case reflect.Struct, reflect.Map:
		shape = "a mapping"
	}
	found, _, _ := strings.Cut(mistyped.Value, " ") // what follows the type is the value, which may be secret
	return errs.Errorf(errs.ErrInvalid, "%s must be %s, not of type %s: correct it", mistyped.Field, shape, found)
}

// withoutStringData folds StringData into Data as the server does, which never returns it.
func withoutStringData(secret *corev1.Secret) *corev1.Secret {
	if len(secret.StringData) == 0 {
		return secret
	}
	folded := *secret
	folded.StringData = nil
	folded.Data = make(map[string][]byte, len(secret.Data)+len(secret.StringData))
	maps.Copy(folded.Data, secret.Data)
	for key, value := range secret.StringData {
		folded.Data[key] = []byte(value)
	}
	return &folded
}
