// Package syncer chooses which writes to make, and in what order: for Sync, Finalize, the Collector and the plugin's release.
// Start with sync.go, which has one Sync from top to bottom.
//
// Deciding and doing are apart. A Phase is a pure function from a State to the Steps that can be taken now, and a runner
// takes them. No plan is made up front, because failures, new rules and the answers of policies are known only under the lock.
//
// # The status of a Call
//
//	pending          It has not had its turn.
//	gainsRules       Only a role: its write has stopped, and waits for revocations (widen.go).
//	written … judged Its own write has ended, and it is at one of the steps that follow (followup.go).
//	awaitsFinalizer  It is written, but fails if its owner cannot be given the finalizer (finalizer.go).
//	done             It has its Outcome. So has a member that is denied, and a release whose object is stillHeld.
//	ignored          It has ended with nothing to report.
//
// # Who touches what
//
// Only State.Record changes a State and its Calls, on the caller's goroutine. Only runner.Run starts goroutines, which read
// the State, and have all ended before Record begins. Reporters are told on the caller's goroutine, after each phase. A Syncer is
// shared by all of these, and each of its memories has a lock of its own.
package syncer
