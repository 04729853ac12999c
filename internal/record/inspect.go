package record

import (
	"encoding/json"
	"errors"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
)

// IsNewer reports whether an error of Decode is for a format that it does not know yet.
func IsNewer(err error) bool { return errors.Is(err, errNewer) }

// IsCopy reports whether text, which Decode has refused, is a sound record of some other object.
func IsCopy(text string) bool {
	var s stored
	_ = json.Unmarshal([]byte(text), &s) // Decode reports it
	_, err := Decode(types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, text)
	return err == nil && s.Name != ""
}

// Describe returns the entry in the words of a reported change, in place of the terse stored ones.
func (e Entry) Describe() (field, key string) {
	field = [...]string{
		Label: "label", Annotation: "annotation", Subject: "subject", Secret: "secret", PullSecret: "imagePullSecret", Data: "data",
	}[e.Field]
	if e.Field != Subject {
		return field, e.Key
	}
	switch kind, name, _ := strings.Cut(e.Key, ":"); kind {
	case "sa":
		return field, rbacv1.ServiceAccountKind + " " + name
	case "user":
		return field, rbacv1.UserKind + " " + name
	case "group":
		return field, rbacv1.GroupKind + " " + name
	}
	return field, e.Key
}
