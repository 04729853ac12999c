// Package ensure makes ServiceAccounts, roles, bindings, ConfigMaps and Secrets exist as an operator wants them, and
// keeps what others added to them. It does so for any other kind too, by server-side apply.
//
// Make one [Ensurer] in main with [New], and call it from the reconcilers that you have: [Ensurer.Ensure] and its typed
// forms for one object, or [Ensurer.For] and [Set.Sync] for all that a custom resource needs, in any namespace, with
// pruning and clean-up.
//
// A call reads the client's cache, and makes no request if nothing differs. Otherwise it sends one create, or one patch
// under an optimistic lock, and merges again if another writer came first. It does not trust a cache that may be behind
// its own writes. Concurrent calls on one object share writes.
//
// Functions that you pass in ([MergeWith], [Trust], [Allow], [Ensurer.RemoveSubjectsFunc]) may run more than once and on
// another goroutine, though never after the call has returned. They must not call the Ensurer.
package ensure
