package ensure

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"
)

// normalise returns desired in k's form, and with nothing left for the server to convert.
func (k *kind) normalise(desired client.Object) (client.Object, error) {
	switch typed := desired.(type) {
	case *unstructured.Unstructured:
		converted, err := k.convert(typed)
		if err != nil {
			return nil, conversionError(err)
		}
		desired = converted
	case *metav1.PartialObjectMetadata:
		if k.form != metadataForm {
			return nil, fail(ErrInvalid, "a PartialObjectMetadata has no body to ensure: use EnsureMetadata")
		}
	}
	if secret, ok := desired.(*corev1.Secret); ok {
		return withoutStringData(secret), nil
	}
	return desired, nil
}

// convert goes through JSON because a hand-written Unstructured may hold values that its own methods panic on or skip.
func (k *kind) convert(desired *unstructured.Unstructured) (client.Object, error) {
	text, err := json.Marshal(desired.Object)
	if err != nil {
		return nil, err
	}
	converted := k.empty()
	if k.form != builtIn {
		if err := json.Unmarshal(text, &metav1.PartialObjectMetadata{}); err != nil {
			return nil, err
		}
		return converted, json.Unmarshal(text, converted)
	}
	// A misspelt resourceNames would grant every object. A live object may have fields of a newer server.
	unknown, err := strictjson.UnmarshalStrict(text, converted)
	if err == nil && !isLiveCopy(converted) {
		err = errors.Join(unknown...)
	}
	return converted, err
}

// conversionError puts the decoder's complaints in the words of a manifest.
func conversionError(err error) error {
	if errors.As(err, new(base64.CorruptInputError)) {
		return fail(ErrInvalid, "a value of data or binaryData is not base64: encode it, or use stringData in a Secret and data in a ConfigMap")
	}
	if mistyped := new(*json.UnmarshalTypeError); errors.As(err, mistyped) {
		shape := "a " + (*mistyped).Type.Kind().String()
		switch (*mistyped).Type.Kind() {
		case reflect.Slice:
			shape = "a list"
		case reflect.Struct, reflect.Map:
			shape = "a mapping"
		}
		found, _, _ := strings.Cut((*mistyped).Value, " ") // what follows the type is the value
		return fail(ErrInvalid, "%s must be %s, not of type %s: correct it", (*mistyped).Field, shape, found)
	}
	return fail(ErrInvalid, "%w: correct the object", err)
}

func isLiveCopy(obj client.Object) bool { return obj.GetUID() != "" || obj.GetResourceVersion() != "" }
