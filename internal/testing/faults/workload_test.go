package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// workload is one Deployment that a deployer may want.
type workload struct {
	at     place
	wanted bool
	image  string
	// replicas is 0 if it is left to others. It is never 1, so that a reset to the server's default shows.
	replicas int32
	// track is in the selector, which cannot be changed.
	track    string
	recreate bool
	optional []string
}

// The fields that come and go, of every shape that an apply knows: scalars, keys of maps, atomic and keyed lists.
func optionalFields() []string {
	return []string{"label", "annotation", "podAnnotation", "minReadySeconds", "account", "args", "env", "port", "helper"}
}

// edited returns w with some of its fields changed.
func (d *deployer) edited(w workload) workload {
	w.wanted, w.recreate = !d.chance(8), !d.chance(3)
	if d.chance(2) || w.image == string(banned) {
		w.image = fmt.Sprint("app:", d.random.IntN(3))
	}
	if d.chance(20) {
		w.image = string(banned)
	}
	if d.chance(2) {
		w.replicas = []int32{0, 0, 2, 3}[d.random.IntN(4)]
	}
	if d.chance(5) {
		w.track = []string{"stable", "canary"}[d.random.IntN(2)]
	}
	if d.chance(2) {
		w.optional = slices.DeleteFunc(optionalFields(), func(string) bool { return d.chance(2) })
	}
	return w
}

func (r *run) deployment(w workload) *appsv1.Deployment {
	obj := r.blank(w.at).(*appsv1.Deployment)
	template := &obj.Spec.Template
	template.Labels = map[string]string{"track": w.track}
	obj.Spec.Selector = &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}
	if w.replicas != 0 {
		obj.Spec.Replicas = &w.replicas
	}
	app := corev1.Container{Name: "app", Image: w.image}
	for _, field := range w.optional {
		switch field {
		case "label":
			obj.Labels = map[string]string{"optional": "1"}
		case "annotation":
			obj.Annotations = map[string]string{"optional": "1"}
		case "podAnnotation":
			template.Annotations = map[string]string{"optional": "1"}
		case "minReadySeconds":
			obj.Spec.MinReadySeconds = 5
		case "account":
			template.Spec.ServiceAccountName = "optional"
		case "args":
			app.Args = []string{"--optional"}
		case "env":
			app.Env = []corev1.EnvVar{{Name: "OPTIONAL", Value: "1"}}
		case "port":
			app.Ports = []corev1.ContainerPort{{ContainerPort: 8080}}
		case "helper":
			template.Spec.Containers = []corev1.Container{{Name: "helper", Image: "helper"}}
		}
	}
	template.Spec.Containers = append(template.Spec.Containers, app)
	return obj
}

// contentOf returns what obj, which may be nil, has of the fields that a deployer writes, but for replicas.
func contentOf(obj *appsv1.Deployment) sets.Set[string] {
	if obj == nil {
		return nil
	}
	template, app := &obj.Spec.Template, containerOf(obj, "app")
	content := keysThatHold(map[string]bool{
		"label":           obj.Labels["optional"] != "",
		"annotation":      obj.Annotations["optional"] != "",
		"podAnnotation":   template.Annotations["optional"] != "",
		"minReadySeconds": obj.Spec.MinReadySeconds != 0,
		"account":         template.Spec.ServiceAccountName != "",
		"args":            len(app.Args) > 0,
		"env":             len(app.Env) > 0,
		"port":            len(app.Ports) > 0,
		"helper":          containerOf(obj, "helper").Name != "",
	})
	return content.Insert("image "+strings.TrimPrefix(app.Image, mirror), "track "+trackOf(obj))
}

func keysThatHold(facts map[string]bool) sets.Set[string] {
	maps.DeleteFunc(facts, func(_ string, holds bool) bool { return !holds })
	return sets.KeySet(facts)
}

// containerOf returns the zero value if there is no such container.
func containerOf(obj *appsv1.Deployment, name string) corev1.Container {
	for _, container := range obj.Spec.Template.Spec.Containers {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

func trackOf(obj *appsv1.Deployment) string { return obj.Spec.Selector.MatchLabels["track"] }

func replicasOf(obj *appsv1.Deployment) int32 { return ptr.Deref(obj.Spec.Replicas, 0) }

func describeDeployment(obj *appsv1.Deployment) string {
	if obj == nil {
		return "none"
	}
	var managers []string
	for _, entry := range obj.ManagedFields {
		managers = append(managers, fmt.Sprint(entry.Manager, "/", entry.Operation))
	}
	return fmt.Sprintf("%.8s@%s (terminating %v) with %d replicas, %q and %q, by %v", obj.UID, obj.ResourceVersion,
		obj.DeletionTimestamp != nil, replicasOf(obj), sets.List(contentOf(obj)), sets.List(additionsTo(obj)), managers)
}
