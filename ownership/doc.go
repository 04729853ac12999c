// Package ownership says who holds an object, across namespaces.
//
// An ownerReference cannot leave its namespace, and a wrong one gets the dependent deleted. A [Claim] is an
// annotation and a label that can point anywhere, and an object can carry many. Package ensure writes claims and cleans
// up after them; this package reads them, selects by them, and enqueues their owners. It has no client.
//
// Whoever can annotate an object can put a claim on it. A [Policy] says which claims to trust.
//
// [Name] gives a dependent a name that no other owner's has.
package ownership
