// Package apply writes an object of any kind by server-side apply. It needs no schema, since the server's managedFields show how
// each list is keyed. Bodies are JSON of any kind, so their values are untyped.
//
// [Applier.Run] is the one loop. Each round plans on the reply to the last, and makes one write that is locked to it:
//
//	migrate   Move fields between managers, so that the apply removes what it should, and nothing else (migration.go).
//	send      Apply the body with the claim (body.go), less what is left to others (unsaid.go), and with what makes the
//	          server work out a stale default again (derived.go).
//	tidy      Patch the metadata that no apply can be relied on to remove. That is plan.Apply's own Decision.
//
// Most calls need none of them, since the object has its body (drift.go, state.go), and a change needs only send. If the server
// refuses that, refusal.go has the next round send again or recreate the object, or fails. It goes by the dry runs of inquiry.go.
//
// Only those two files and the loop make requests. An Applier is shared; a call belongs to one goroutine.
package apply
