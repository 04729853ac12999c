package ensure

import "github.com/rbackit/rbackit/internal/errs"

// Errors to test for with errors.Is. An error also wraps the API error that caused it, if there is one, so
// apierrors.IsForbidden and the like work.
var (
	// ErrInvalid says that the object or an option was refused before anything was written. A binding in a Set, or a shared
	// one, still loses its stale subjects.
	ErrInvalid = errs.ErrInvalid
	// ErrImmutable says that the object differs in a field that cannot be changed; see [Recreate].
	ErrImmutable = errs.ErrImmutable
	// ErrNotOwned says that the object is somebody else's; see [WhenForeign].
	ErrNotOwned = errs.ErrNotOwned
	// ErrTerminating says that the object, or its namespace, is being deleted.
	ErrTerminating = errs.ErrTerminating
	// ErrMissing says that something needed does not exist: the namespace, a binding's role, a supplied ServiceAccount,
	// or an object that the call may not create.
	ErrMissing = errs.ErrMissing
	// ErrTooLarge says that the object, its data or its annotations would exceed the server's limit.
	ErrTooLarge = errs.ErrTooLarge
	// ErrContested says that somebody undoes what the call wants: admission alters the write, or another writer keeps
	// changing the object back. The Ensurer holds back from repeating the write.
	ErrContested = errs.ErrContested
)
