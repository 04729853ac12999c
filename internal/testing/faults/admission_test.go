package faults_test

import (
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// A third party sets policyLabel on a binding, to one of these values, to have admission protect it.
const (
	policyLabel = "policy"
	frozen      = "frozen"      // removing a subject is denied, and so is deleting the binding
	undeletable = "undeletable" // only deleting is denied
	sticky      = "sticky"      // a removed subject is put back
)

// mirror is the registry that admission puts before each image.
const mirror = "mirror.example.com/"

const denial = "the policy forbids "

var (
	errRemoval = errors.New(denial + "this removal")
	errBanned  = errors.New(denial + "this subject")
	errImage   = errors.New(denial + "this image")
	errLabel   = errors.New(denial + "this label")
)

// admit is the webhook of the tenants' namespace. It has no state: the stored object tells what it will do.
func admit(r webhook.Request) error {
	if deployment, ok := r.Object.(*appsv1.Deployment); ok {
		return admitDeployment(deployment)
	}
	if err := deny(r); err != nil {
		return err
	}
	mutate(r)
	return nil
}

// admitDeployment changes a value that was applied, and adds one that was not.
func admitDeployment(obj *appsv1.Deployment) error {
	containers := obj.Spec.Template.Spec.Containers
	for i, container := range containers {
		if container.Image == string(banned) {
			return errImage
		}
		containers[i].Image = mirror + strings.TrimPrefix(container.Image, mirror)
	}
	setLabel(obj, "admitted", "true")
	return nil
}

func deny(r webhook.Request) error {
	policy := policyOf(r.Old)
	_, subjects := grantOf(r.Object)
	switch {
	case r.Operation == admissionv1.Delete && (policy == frozen || policy == undeletable):
		return errRemoval
	case policy == frozen && len(removedBy(r)) > 0:
		return errRemoval
	case slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool { return strings.Contains(s.Name, string(banned)) }):
		return errBanned
	case r.Object != nil && r.Object.GetLabels()[string(banned)] != "":
		return errLabel
	}
	return nil
}

// mutate lower-cases the subjects of a binding, takes labels away and adds one.
func mutate(r webhook.Request) {
	var subjects *[]rbacv1.Subject
	switch obj := r.Object.(type) {
	case *rbacv1.RoleBinding:
		subjects = &obj.Subjects
	case *rbacv1.ClusterRoleBinding:
		subjects = &obj.Subjects
	default:
		return
	}
	for i, s := range *subjects {
		(*subjects)[i].Name = strings.ToLower(s.Name)
	}
	if policyOf(r.Old) == sticky {
		*subjects = append(*subjects, removedBy(r)...)
	}
	if r.Operation == admissionv1.Create && r.Object.GetLabels()[string(unclaimed)] != "" {
		r.Object.SetLabels(nil)
	}
	setLabel(r.Object, string(stripped), "")
	setLabel(r.Object, "admitted", "true")
}

func removedBy(r webhook.Request) []rbacv1.Subject {
	_, before := grantOf(r.Old)
	_, after := grantOf(r.Object)
	return slices.DeleteFunc(slices.Clone(before), func(s rbacv1.Subject) bool { return slices.Contains(after, s) })
}

func policyOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetLabels()[policyLabel]
}

// setLabel removes the label if value is empty.
func setLabel(obj client.Object, key, value string) {
	labels := obj.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	if value == "" {
		delete(labels, key)
	} else {
		labels[key] = value
	}
	obj.SetLabels(labels)
}
