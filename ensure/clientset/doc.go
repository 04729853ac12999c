// Package clientset lets an operator that is built on client-go use package ensure. [Client] turns a clientset, real or
// fake, into the client that ensure.New takes:
//
//	rbac := ensure.New(clientset.Client(cs), "backup-operator")
//
// With [Informers], a call that has nothing to change makes no request. An owner that is a custom resource needs [Scheme]
// to be recognised, and [Dynamic] to be given a finalizer.
package clientset
