package controller

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

// plausible trusts a claim only on an object that the operator could have made for that Workload. The Collector needs
// such a policy, since an owner that is gone has no UID to check a claim by. Sync and Finalize get it too: each copy shows
// the Workload's UID, with which whoever can annotate an object could have it deleted. Nobody can rename or move one.
func plausible(owner ownership.Ref, dependent client.Object) bool {
	name := dependent.GetName()
	isLocalName := strings.HasPrefix(name, owner.Name+"-") || name == mountedName(owner.Namespace, owner.Name)
	return name == v1alpha1.CopyName(owner.Namespace, owner.Name) || isLocalName && dependent.GetNamespace() == owner.Namespace
}
