// Package authorship lets package ensure tell the policies of package access which parts of an object are not the
// caller's doing. It travels in the context, so that it also reaches a policy that another one wraps.
package authorship

import "context"

// Foreign is what others have put on an object. The zero value lays all of it at the caller's door.
type Foreign struct {
	Labels          []string
	AggregationRule bool
}

type key struct{}

// With returns a context for a request about an object that has these foreign parts.
func With(ctx context.Context, foreign Foreign) context.Context {
	return context.WithValue(ctx, key{}, foreign)
}

// From returns what was given to With, or the zero value.
func From(ctx context.Context) Foreign {
	foreign, _ := ctx.Value(key{}).(Foreign)
	return foreign
}
