package errs

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/rbackit/rbackit/retry"
)

// StatusOf returns the API server's answer that err wraps. Its Code is zero if there is none.
func StatusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}

// IsTransient reports whether the same request may well succeed later.
func IsTransient(err error) bool {
	switch code := StatusOf(err).Code; {
	case code == 0:
		return isInterruption(err)
	case code >= http.StatusInternalServerError:
		return !isTooLarge(err)
	default:
		return retry.IsRace(err) || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
	}
}

// isInterruption reports whether a request ended without an answer.
func isInterruption(err error) bool {
	cancelled := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	disconnected := errors.As(err, new(net.Error)) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
	return cancelled || disconnected
}

// IsRefusal reports whether the server turned a write down for good, so that it certainly was not stored.
func IsRefusal(err error) bool {
	return StatusOf(err).Code != 0 && !IsTransient(err)
}

func isTooLarge(err error) bool {
	status := StatusOf(err)
	switch {
	case status.Code == http.StatusInternalServerError:
		// The server passes etcd's refusal on as a plain 500, so only the message tells.
		return strings.Contains(status.Message, "request is too large") || strings.Contains(status.Message, "message larger than max")
	case apierrors.IsInvalid(err):
		return hasCause(status, func(cause metav1.StatusCause) bool {
			return cause.Type == metav1.CauseTypeTooLong && cause.Field == "metadata.annotations"
		})
	}
	return apierrors.IsRequestEntityTooLargeError(err)
}

func hasCause(status metav1.Status, matches func(metav1.StatusCause) bool) bool {
	return status.Details != nil && slices.ContainsFunc(status.Details.Causes, matches)
}
