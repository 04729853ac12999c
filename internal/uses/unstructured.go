package uses

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// mapping is a part of an Unstructured object. A field that is missing or malformed reads as unset. Converting the whole object
// would stop at the first such field, and a ConfigMap that is named after it would be pruned while in use.
type mapping map[string]any

// contentOf returns the content of an Unstructured object, or of one whose Go type is not known here, such as an older version's.
func contentOf(obj client.Object) mapping {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return u.Object
	}
	return as[map[string]any](obj)
}

// as returns value as a T, or the zero T. A hand-written Unstructured may hold any Go value, such as a []map[string]any or a
// corev1.Volume, which counts as the JSON that the server would be sent.
func as[T any](value any) T {
	typed, ok := value.(T)
	if ok || value == nil {
		return typed
	}
	var decoded T
	if text, err := json.Marshal(value); err != nil || json.Unmarshal(text, &decoded) != nil {
		return typed
	}
	return decoded
}

func (m mapping) child(field string) mapping { return as[map[string]any](m[field]) }

func (m mapping) text(field string) string { return as[string](m[field]) }

// at follows a path of fields, such as "spec.template".
func (m mapping) at(path string) mapping {
	for field := range strings.SplitSeq(path, ".") {
		m = m.child(field)
	}
	return m
}

func readList[T any](m mapping, field string, read func(mapping) T) []T {
	items := as[[]any](m[field])
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = read(as[map[string]any](item))
	}
	return list
}

func readRoleRef(m mapping) rbacv1.RoleRef {
	return rbacv1.RoleRef{Kind: m.text("kind"), Name: m.text("name")}
}

func readSubject(m mapping) rbacv1.Subject {
	return rbacv1.Subject{Kind: m.text("kind"), Namespace: m.text("namespace"), Name: m.text("name")}
}

// readPodSpec fills in the fields that addPod reads, and no others.
func readPodSpec(m mapping) *corev1.PodSpec {
	return &corev1.PodSpec{
		ServiceAccountName:       m.text("serviceAccountName"),
		DeprecatedServiceAccount: m.text("serviceAccount"),
		Volumes:                  readList(m, "volumes", readVolume),
		InitContainers:           readList(m, "initContainers", readContainer),
		Containers:               readList(m, "containers", readContainer),
		EphemeralContainers:      readList(m, "ephemeralContainers", readEphemeralContainer),
		ImagePullSecrets:         readList(m, "imagePullSecrets", readName),
	}
}

func readVolume(m mapping) corev1.Volume {
	var volume corev1.Volume
	if source := m.child("configMap"); source != nil {
		volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: readName(source), Optional: readOptional(source), Items: readItems(source)}
	}
	if source := m.child("secret"); source != nil {
		volume.Secret = &corev1.SecretVolumeSource{SecretName: source.text("secretName"), Optional: readOptional(source), Items: readItems(source)}
	}
	if source := m.child("persistentVolumeClaim"); source != nil {
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: source.text("claimName")}
	}
	if source := m.child("projected"); source != nil {
		volume.Projected = &corev1.ProjectedVolumeSource{Sources: readList(source, "sources", readProjection)}
	}
	if source := m.child("azureFile"); source != nil {
		volume.AzureFile = &corev1.AzureFileVolumeSource{SecretName: source.text("secretName")}
	}
	if secret := readCredentials(m.at("csi.nodePublishSecretRef")); secret != nil {
		volume.CSI = &corev1.CSIVolumeSource{NodePublishSecretRef: secret}
	}
	if secret := readCredentials(m.at("cephfs.secretRef")); secret != nil {
		volume.CephFS = &corev1.CephFSVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("cinder.secretRef")); secret != nil {
		volume.Cinder = &corev1.CinderVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("flexVolume.secretRef")); secret != nil {
		volume.FlexVolume = &corev1.FlexVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("iscsi.secretRef")); secret != nil {
		volume.ISCSI = &corev1.ISCSIVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("rbd.secretRef")); secret != nil {
		volume.RBD = &corev1.RBDVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("scaleIO.secretRef")); secret != nil {
		volume.ScaleIO = &corev1.ScaleIOVolumeSource{SecretRef: secret}
	}
	if secret := readCredentials(m.at("storageos.secretRef")); secret != nil {
		volume.StorageOS = &corev1.StorageOSVolumeSource{SecretRef: secret}
	}
	return volume
}

func readProjection(m mapping) corev1.VolumeProjection {
	var projection corev1.VolumeProjection
	if source := m.child("configMap"); source != nil {
		projection.ConfigMap = &corev1.ConfigMapProjection{LocalObjectReference: readName(source), Optional: readOptional(source), Items: readItems(source)}
	}
	if source := m.child("secret"); source != nil {
		projection.Secret = &corev1.SecretProjection{LocalObjectReference: readName(source), Optional: readOptional(source), Items: readItems(source)}
	}
	return projection
}

func readContainer(m mapping) corev1.Container {
	return corev1.Container{Env: readList(m, "env", readEnvVar), EnvFrom: readList(m, "envFrom", readEnvFrom)}
}

func readEphemeralContainer(m mapping) corev1.EphemeralContainer {
	return corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon(readContainer(m))}
}

func readEnvVar(m mapping) corev1.EnvVar {
	if source := m.at("valueFrom.configMapKeyRef"); source != nil {
		selector := &corev1.ConfigMapKeySelector{LocalObjectReference: readName(source), Optional: readOptional(source), Key: source.text("key")}
		return corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: selector}}
	}
	if source := m.at("valueFrom.secretKeyRef"); source != nil {
		selector := &corev1.SecretKeySelector{LocalObjectReference: readName(source), Optional: readOptional(source), Key: source.text("key")}
		return corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}}
	}
	return corev1.EnvVar{}
}

func readEnvFrom(m mapping) corev1.EnvFromSource {
	var from corev1.EnvFromSource
	if source := m.child("configMapRef"); source != nil {
		from.ConfigMapRef = &corev1.ConfigMapEnvSource{LocalObjectReference: readName(source), Optional: readOptional(source)}
	}
	if source := m.child("secretRef"); source != nil {
		from.SecretRef = &corev1.SecretEnvSource{LocalObjectReference: readName(source), Optional: readOptional(source)}
	}
	return from
}

func readItems(m mapping) []corev1.KeyToPath {
	return readList(m, "items", func(item mapping) corev1.KeyToPath { return corev1.KeyToPath{Key: item.text("key")} })
}

func readName(m mapping) corev1.LocalObjectReference {
	return corev1.LocalObjectReference{Name: m.text("name")}
}

func readCredentials(m mapping) *corev1.LocalObjectReference {
	if m == nil {
		return nil
	}
	return &corev1.LocalObjectReference{Name: m.text("name")}
}

func readOptional(m mapping) *bool {
	optional := as[bool](m["optional"])
	return &optional
}
