package merge_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/merge"
)

func ExampleSubjects() {
	live := []rbacv1.Subject{{Kind: "User", APIGroup: rbacv1.GroupName, Name: "alice"}}
	desired := []rbacv1.Subject{{Kind: "User", Name: "alice"}, {Kind: "Group", Name: "ops"}}

	merged, changed := merge.Subjects(live, desired, "team-a")
	fmt.Println(len(merged), changed)
	// Output: 2 true
}

func ExampleNamedRule() {
	getSecrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}

	fmt.Println(merge.NamedRule(getSecrets, "tls", "ca")[0].ResourceNames)
	fmt.Println(len(merge.NamedRule(getSecrets)))
	// Output:
	// [ca tls]
	// 0
}

func ExamplePod() {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}

	spec, err := merge.Pod(spec, "main", merge.PodExtras{
		Identity:     merge.Identity{ServiceAccountName: "backup"},
		Volumes:      []corev1.Volume{{Name: "scratch"}},
		VolumeMounts: []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}},
	})
	fmt.Println(spec.ServiceAccountName, spec.Containers[0].VolumeMounts[0].MountPath, err)
	// Output: backup /scratch <nil>
}

func ExampleInheritable() {
	ownerLabels := map[string]string{
		"team":                             "storage",
		"kustomize.toolkit.fluxcd.io/name": "apps",
		"rbackit/owned":                    "true",
	}

	labels := merge.Inheritable(ownerLabels)
	labels["component"] = "agent"
	fmt.Println(labels)
	// Output: map[component:agent team:storage]
}
