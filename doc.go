// Package rbackit keeps the accounts, roles, bindings and workloads of a Kubernetes operator as the operator wants them.
// It holds no code itself. Start with ensure:
//
//   - [github.com/rbackit/rbackit/ensure] creates, patches, prunes and deletes.
//   - [github.com/rbackit/rbackit/ensure/status] tells whether those objects are ready, and stores that in their owner's status.
//   - [github.com/rbackit/rbackit/access] computes and checks an operator's permissions, and bounds what it grants.
//   - [github.com/rbackit/rbackit/ownership] reads the claims that tie an object to owners in any namespace, and
//     enqueues those owners.
//   - [github.com/rbackit/rbackit/merge] has the pure functions that say what an object should look like.
//   - [github.com/rbackit/rbackit/retry] says when to try again.
//   - [github.com/rbackit/rbackit/ensure/clientset] lets ensure work through a client-go clientset.
//   - [github.com/rbackit/rbackit/ensure/metrics] exports results to Prometheus.
//   - [github.com/rbackit/rbackit/ensure/ensuretest] helps to test a reconciler, and
//     [github.com/rbackit/rbackit/access/accesstest] its role.
//   - [github.com/rbackit/rbackit/cmd/kubectl-rbackit] shows administrators who holds what.
package rbackit
