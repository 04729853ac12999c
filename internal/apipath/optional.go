package apipath

import (
	"context"
	"net/http"
)

type optionalKey struct{}

// Optional marks the requests made with the returned context as ones that rbackit can do without, such as a list that
// a review has allowed. An operator need not have the permission, so a recording must not count it.
func Optional(ctx context.Context) context.Context {
	return context.WithValue(ctx, optionalKey{}, optionalKey{})
}

// IsOptional reports whether the context of req comes from [Optional].
func IsOptional(req *http.Request) bool {
	return req.Context().Value(optionalKey{}) != nil
}
