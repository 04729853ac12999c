// Package ensuretest helps to test a reconciler, whether or not it uses an ensure.Ensurer. Its wrappers go around any
// client, real or fake, and around each other: [Record] shows what was sent, [Lag] and [Conflict] bring the troubles of
// a real cluster, and [AssertIdempotent] catches a reconciler that never comes to rest.
//
// An Ensurer works on controller-runtime's fake client, without a RESTMapper or UIDs. For applied kinds, build the fake with
// WithReturnManagedFields: otherwise each new Ensurer and each status update costs an apply, replicas goes when it leaves desired,
// and no field of a former manager does. A NetworkPolicy also needs WithTypeConverters(managedfields.NewDeducedTypeConverter()).
// The fake ignores the lock of an apply, so behind [Lag] an apply takes a foreign object, which a server would refuse.
package ensuretest
