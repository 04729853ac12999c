package claim

import "github.com/rbackit/rbackit/internal/tracking"

// Reserved reports whether a label or annotation key is in rbackit's domains, as those of claims and records are.
func Reserved(key string) bool { return tracking.IsReserved(key) }
