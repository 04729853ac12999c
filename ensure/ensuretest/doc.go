// Package ensuretest helps to test a reconciler, whether or not it uses an ensure.Ensurer. Its wrappers go around any
// client, real or fake, and around each other: [Record] shows what was sent, [Lag] and [Conflict] bring the troubles of
// a real cluster, and [AssertIdempotent] catches a reconciler that never comes to rest.
package ensuretest
