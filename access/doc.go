// Package access says who may do what. It stores nothing.
//
//   - [Permissions] is what an operator needs, holds or lacks. [Granted] computes them, as ensure.Ensurer.Needs does,
//     and [Check] asks the server for them at start-up.
//   - [CheckGrant] is for a validating webhook: could the author of a custom resource have granted what it asks for?
//   - A [Policy], given to ensure.Allow, bounds what an operator writes without a webhook.
//
// docs/permissions.md says what each of these does not cover.
package access

import "github.com/rbackit/rbackit/internal/errs"

// ErrDenied says that the answer is no: a permission is missing, or a [Policy] refuses. Any other error of this package
// means that it could not tell.
var ErrDenied = errs.ErrDenied
