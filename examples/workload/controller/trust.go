package controller

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

// plausible trusts a claim only on an object that the operator could have made for that Workload. Whoever can annotate
// an object can forge a claim to have it deleted, but cannot rename or move it.
func plausible(owner ownership.Ref, dependent client.Object) bool {
	return dependent.GetName() == v1alpha1.CopyName(owner.Namespace, owner.Name) ||
		dependent.GetNamespace() == owner.Namespace && strings.HasPrefix(dependent.GetName(), owner.Name+"-")
}
