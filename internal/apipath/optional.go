package apipath

import (
	"context"
	"net/http"
)

type optionalKey struct{}

// Optional marks the requests made with the returned context as ones that rbackit makes only because a review has shown
// that it may. An operator works without the permission, so a recording must not count it as needed.
func Optional(ctx context.Context) context.Context {
	return context.WithValue(ctx, optionalKey{}, optionalKey{})
}

// IsOptional reports whether the context of req comes from [Optional].
func IsOptional(req *http.Request) bool {
	return req.Context().Value(optionalKey{}) != nil
}
