// Package controller keeps every selected namespace ready to run pipelines, as the cluster's NamespaceSync says.
//
// It runs three reconcilers: one with a key for each namespace, one for the cluster-scoped objects, and one for the
// status. They only say what should exist. Creating, merging, retrying and cleaning up are package ensure's work.
//
//	mgr, err := manager.New(restConfig, controller.ManagerOptions())
//	...
//	err = controller.Setup(ctx, mgr, controller.Options{})
package controller
