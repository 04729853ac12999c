// Package digest sums up the data that a workload's pods read, for an annotation on its pod template. That is a stored format:
// another digest for the same data would roll every pod.
package digest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// Input is what one reference of the pods reads of a ConfigMap or a Secret.
type Input struct {
	Kind, Name string
	Data       map[string][]byte
	// Key is the random one of a Secret. Without it, whoever reads pods could test a guess at a password.
	Key string
}

// Of returns the digest of inputs, in whichever order. One without data is as good as none.
func Of(inputs []Input) string {
	var lines []string
	for _, input := range inputs {
		if len(input.Data) == 0 {
			continue
		}
		mac := hmac.New(sha256.New, []byte(input.Key))
		for _, name := range slices.Sorted(maps.Keys(input.Data)) {
			_, _ = fmt.Fprintf(mac, "%s %d\n%s", name, len(input.Data[name]), input.Data[name]) // a hash takes all
		}
		lines = append(lines, input.Kind+" "+input.Name+" "+hex.EncodeToString(mac.Sum(nil)))
	}
	slices.Sort(lines)
	return claim.Hash(slices.Compact(lines)...)
}

// Rolls reports whether the pods of this kind are replaced when its template changes.
func Rolls(kind schema.GroupKind) bool {
	return kind.Group == appsv1.GroupName && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, kind.Kind)
}

// Annotate puts digest on the pod template of a workload that Rolls. A malformed template is left for the server to refuse.
func Annotate(workload client.Object, digest string) {
	switch typed := workload.(type) {
	case *appsv1.Deployment:
		metav1.SetMetaDataAnnotation(&typed.Spec.Template.ObjectMeta, claim.DigestAnnotation, digest)
	case *appsv1.StatefulSet:
		metav1.SetMetaDataAnnotation(&typed.Spec.Template.ObjectMeta, claim.DigestAnnotation, digest)
	case *appsv1.DaemonSet:
		metav1.SetMetaDataAnnotation(&typed.Spec.Template.ObjectMeta, claim.DigestAnnotation, digest)
	case *unstructured.Unstructured:
		path := []string{"spec", "template", "metadata", "annotations", claim.DigestAnnotation}
		// YAML reads "annotations:" without entries as null, which SetNestedField does not take for an empty map.
		for _, parent := range [][]string{path[:3], path[:4]} {
			if value, _, _ := unstructured.NestedFieldNoCopy(typed.Object, parent...); value == nil {
				unstructured.RemoveNestedField(typed.Object, parent...)
			}
		}
		_ = unstructured.SetNestedField(typed.Object, digest, path...)
	}
}
