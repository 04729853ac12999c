// Package retry repeats a read-modify-write that lost a race with another writer.
//
// The function that is retried must read the object again, and from the second attempt on it should read from the API
// server: a cache tends to serve the version that has just lost.
package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	defaultAttempts = 12
	defaultBase     = 10 * time.Millisecond
	defaultMax      = time.Second
)

// Policy says which errors are worth another attempt, how many to make and how long to wait. A field that is zero or
// negative has its default, so the zero value is ready to use.
type Policy struct {
	// Attempts counts the first one too. The default is 12.
	Attempts int
	// The first retry is immediate. The second waits up to Base, and each later one up to twice as long as the one
	// before, but never more than Max. A wait is drawn from the upper half of its range. The defaults are 10 ms and 1 s.
	Base, Max time.Duration
	// Retriable defaults to IsRace.
	Retriable func(error) bool
}

// Do calls try, with attempt counting from 1, until it succeeds or returns an error that is not retriable, which Do
// returns as it is. When the attempts run out, the error wraps the last cause and says how many were made. When ctx ends
// Do makes no further attempt, and the error wraps both ctx's error and the last cause.
func (p Policy) Do(ctx context.Context, try func(ctx context.Context, attempt int) error) error {
	if try == nil {
		return errors.New("retry: the function to try is nil")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	retriable := p.Retriable
	if retriable == nil {
		retriable = IsRace
	}
	for attempt := 1; ; attempt++ {
		err := try(ctx, attempt)
		if err == nil || !retriable(err) {
			return err
		}
		if attempt >= cmp.Or(max(p.Attempts, 0), defaultAttempts) {
			return fmt.Errorf("gave up after %s: %w", count(attempt), err)
		}
		if attempt > 1 {
			select {
			case <-ctx.Done():
			case <-time.After(p.wait(attempt)):
			}
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w after %s: %w", ctx.Err(), count(attempt), err)
		}
	}
}

// OnConflict is Do with the default policy, for Conflict errors only.
func OnConflict(ctx context.Context, try func(ctx context.Context, attempt int) error) error {
	return Policy{Retriable: apierrors.IsConflict}.Do(ctx, try)
}

// IsRace reports whether err is, or wraps, a Conflict or an AlreadyExists: another writer got there first.
func IsRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// wait returns the pause after the given attempt, the second or a later one.
func (p Policy) wait(attempt int) time.Duration {
	base, limit := cmp.Or(max(p.Base, 0), defaultBase), cmp.Or(max(p.Max, 0), defaultMax)
	if doublings := attempt - 2; base <= limit>>doublings {
		limit = base << doublings
	}
	return limit - rand.N(limit/2+1)
}

func count(attempts int) string {
	if attempts == 1 {
		return "1 attempt"
	}
	return fmt.Sprintf("%d attempts", attempts)
}
