package tracking

import "strings"

// IsReserved reports whether a label or annotation key is rbackit's own: its prefix is "rbackit" or a subdomain of that. It goes
// by the domain and not by a list, so that it also knows the keys that a newer release has stored.
func IsReserved(key string) bool {
	domain, _, hasPrefix := strings.Cut(key, "/")
	return hasPrefix && (domain == "rbackit" || strings.HasSuffix(domain, ".rbackit"))
}
