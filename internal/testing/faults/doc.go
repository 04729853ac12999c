// Package faults holds the model test: replicas of an operator and an administrator work on the same objects of a real
// API server, through a network that fails, and each checks that what it was told stays true.
//
// Every entry of an object (a subject, a label, a key) has one actor who ever writes it. So an actor knows what must be
// stored without knowing how calls interleave: what its last acknowledged call said. A failed call makes the entries
// that it would have changed unknown, until the next acknowledgement.
//
// Each actor is also a tenant of a second namespace, where calls fail for good as well: a webhook alters and denies
// writes, third parties add finalizers and ownerReferences, members are invalid or added twice, and options change as in
// an upgrade. There a subject that nobody wants must be gone after each call that met no fault, unless the server refused
// its removal and the call said so. What a result lists must be stored, and nothing may grow or outlive its owner.
//
// Keepers work in a third namespace, with InNamespaces. Their Sets have generated values and retained objects, and each
// call goes to any replica, or to two at once. Their operator is renamed, their owners are finalized or left to the
// Collector, and an older release and strangers leave objects beside theirs. No version of a Secret may differ from the
// last in a generated value, and nothing may go that is retained or a stranger's.
//
// Deployers apply Deployments, beside the tenants. Their processes crash between two writes, and restart
// on any cache, one of which strips managedFields. Others scale, add to, edit and delete the Deployments, or take their
// names first. An acknowledged call has stored what it wanted and no more, unless its cache could not know of such an edit.
// No version may lose an addition or its replicas, or be a write to a stranger's object. The test fails if the deployers
// stop taking one of the paths in paths_test.go.
//
// Stewards work beside the keepers, and rely on the defaults. Their Sets have generated values and a volume claim, with and
// without Disposable, and grants in two namespaces. Members are kept, invalid or unnamed. Those namespaces give and withdraw
// consent, the ceiling of AtMost moves, claims are copied to objects of other kinds, and owners are deleted with
// --cascade=orphan. Nothing may go that rbackit cannot make again, unless it was Disposable, and no object with a copied claim
// may change. A denied member gains nothing, and a call that met no fault has revoked it if it is a grant. They too have paths
// to take, in estatepaths_test.go.
//
// Launchers work beside the deployers. Their Sets have a Deployment, and the ServiceAccount, ConfigMap and Secret that it uses.
// Each of these is renamed, kept or denied by admission, and the last three are also invalid, too large, optional or foreign.
// The Deployment may not be written while something that it needs has failed or is absent, or its account is foreign. No Sync
// may delete what a stored Deployment uses, unless its cache could not know of that version, and one that met no fault has pruned
// all else. Their paths are in launchpaths_test.go.
//
// Every Ensurer has a random Concurrency.
//
// TestModel makes a few runs, or as many calls as -operations asks for. The slow tests want each path taken, as a long
// TestModel does, restart the API server under load, and show that the rules fail when a safeguard is taken away.
//
// The seed fixes each actor's choices. Their timing, and so which request meets which fault, differs from run to run.
package faults
