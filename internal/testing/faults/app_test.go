package faults_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// namesPerPart is few, so that a part often gets back a name that has not been pruned yet.
const namesPerPart = 3

// oversized is a quirk of a launcher's part: it has more data or annotations than the server takes.
const oversized quirk = "oversized"

// app is what a launcher wants: a Deployment, and the ServiceAccount, ConfigMap and Secret that it uses.
type app struct {
	deployment part
	used       [3]part
	// stopped leaves the Deployment out of the Set.
	stopped bool
	// revision is in every part, and in the pod template, so that a new one rolls the pods.
	revision int
}

// part is one member of an app.
type part struct {
	at    place
	quirk quirk
	// optional is how the Deployment refers to it.
	optional bool
	// skipsForeign adds it with WhenForeign(Skip).
	skipsForeign bool
}

func (p part) String() string {
	traits := keysThatHold(map[string]bool{string(p.quirk): p.quirk != plain, "optional": p.optional, "skips": p.skipsForeign})
	return fmt.Sprint(p.at.name, sets.List(traits))
}

func (a app) String() string { return fmt.Sprint("revision ", a.revision, " of ", a.members()) }

func appKinds() []client.Object {
	return []client.Object{&appsv1.Deployment{}, &corev1.ServiceAccount{}, &corev1.ConfigMap{}, &corev1.Secret{}}
}

// placesOf returns the names that a part of that kind can have under the current owner. No two kinds share one.
func (l *launcher) placesOf(kind string) (places []place) {
	for i := range namesPerPart {
		places = append(places, place{kind, fmt.Sprint(l.name, "-", l.generation, "-", strings.ToLower(kind), "-", i)})
	}
	return places
}

func (l *launcher) newApp() app {
	a := app{deployment: part{at: l.placesOf("Deployment")[0]}}
	for i, kind := range []string{"ServiceAccount", "ConfigMap", "Secret"} {
		a.used[i].at = l.placesOf(kind)[0]
	}
	return a
}

// editedApp gives each part a new quirk, which mostly is none. It mostly changes the Deployment too.
func (l *launcher) editedApp() app {
	a := l.app
	a.deployment.quirk = l.anyQuirk(3, banned, kept)
	for i := range a.used {
		a.used[i].quirk = l.anyQuirk(6, invalid, banned, oversized, kept)
	}
	if l.chance(4) {
		return a
	}
	a.deployment.at = l.perhapsRenamed(a.deployment.at)
	for i, p := range a.used {
		a.used[i].at = l.perhapsRenamed(p.at)
		a.used[i].optional = p.at.kind != "ServiceAccount" && l.chance(4)
	}
	a.stopped = l.chance(12)
	if l.chance(2) {
		a.revision++
	}
	if l.chance(4) { // a refusal of the Deployment alone would be too rare
		a.deployment.quirk = banned
		for i := range a.used {
			a.used[i].quirk = plain
		}
	}
	return a
}

func (l *launcher) anyQuirk(oneIn int, quirks ...quirk) quirk {
	if !l.chance(oneIn) {
		return plain
	}
	return quirks[l.random.IntN(len(quirks))]
}

func (l *launcher) perhapsRenamed(at place) place {
	if !l.chance(2) {
		return at
	}
	return l.placesOf(at.kind)[l.random.IntN(namesPerPart)]
}

// members has the Deployment first, so that only rbackit's order can put it last.
func (a app) members() []part {
	if a.stopped {
		return a.used[:]
	}
	return append([]part{a.deployment}, a.used[:]...)
}

func (a app) has(at place) bool {
	return slices.ContainsFunc(a.members(), func(p part) bool { return p.at == at })
}

func (l *launcher) setOf(set *ensure.Set, parts []part) *ensure.Set {
	for _, p := range parts {
		if p.quirk == kept {
			set.Keep(l.blank(p.at))
		} else {
			set.Add(l.desired(p), only(p.skipsForeign, ensure.WhenForeign(ensure.Skip)))
		}
	}
	return set
}

func (l *launcher) desired(p part) client.Object {
	if p.at.kind == "Deployment" {
		return l.desiredDeployment()
	}
	obj := l.blank(p.at)
	setLabel(obj, "revision", strconv.Itoa(l.app.revision))
	switch configMap, isConfigMap := obj.(*corev1.ConfigMap); {
	case p.quirk == invalid:
		invalidate(obj)
	case p.quirk == banned:
		setLabel(obj, string(banned), "true")
	case p.quirk == oversized && isConfigMap:
		configMap.Data = map[string]string{"bulk": strings.Repeat("x", corev1.MaxSecretSize+1)}
	case p.quirk == oversized:
		obj.SetAnnotations(map[string]string{"bulk": strings.Repeat("x", 256<<10)})
	}
	return obj
}

func (l *launcher) desiredDeployment() *appsv1.Deployment {
	w := workload{at: l.app.deployment.at, image: "app:0", track: "stable"}
	if l.app.deployment.quirk == banned {
		w.image = string(banned)
	}
	obj := l.deployment(w)
	obj.Spec.Template.Annotations = map[string]string{"revision": strconv.Itoa(l.app.revision)}
	pod := &obj.Spec.Template.Spec
	for _, p := range l.app.used {
		name := corev1.LocalObjectReference{Name: p.at.name}
		switch p.at.kind {
		case "ServiceAccount":
			pod.ServiceAccountName = name.Name
		case "ConfigMap":
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: name, Optional: &p.optional}
			pod.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		case "Secret":
			pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: name, Optional: &p.optional}}}
		}
	}
	return obj
}

// usedBy reads the parts that a launcher's Deployment, which may be nil, refers to. It does not ask package uses, which is
// under test.
func usedBy(obj client.Object) []part {
	deployment, ok := obj.(*appsv1.Deployment)
	if !ok || len(deployment.Spec.Template.Spec.Volumes) == 0 { // a read is blank once the run has ended
		return nil
	}
	pod := &deployment.Spec.Template.Spec
	configMap, secret := pod.Volumes[0].ConfigMap, pod.Containers[0].EnvFrom[0].SecretRef
	return []part{
		{at: place{"ServiceAccount", pod.ServiceAccountName}},
		{at: place{"ConfigMap", configMap.Name}, optional: ptr.Deref(configMap.Optional, false)},
		{at: place{"Secret", secret.Name}, optional: ptr.Deref(secret.Optional, false)},
	}
}

func isUsedBy(deployment client.Object, at place) bool {
	return slices.ContainsFunc(usedBy(deployment), func(p part) bool { return p.at == at })
}

// describePart has all that a launcher writes to obj, which may be nil. So a stored part is as desired if the two are described alike.
func describePart(obj client.Object) string {
	if obj == nil {
		return "none"
	}
	if deployment, ok := obj.(*appsv1.Deployment); ok {
		image := strings.TrimPrefix(containerOf(deployment, "app").Image, mirror)
		return fmt.Sprintf("revision %s of %s, using %v", deployment.Spec.Template.Annotations["revision"], image, usedBy(obj))
	}
	if isForeign(obj) {
		return "foreign"
	}
	return "revision " + obj.GetLabels()["revision"]
}

func isForeign(obj client.Object) bool { return obj != nil && obj.GetLabels()[strangersLabel] != "" }
