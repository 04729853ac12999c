// Package errs holds the classes of error that package ensure exports, sorts the API server's errors into them, and words
// each as one line that names the object, the cause and the way out.
package errs

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/internal/object"
)

// The classes. Package ensure exports and documents them.
var (
	ErrInvalid     = errors.New("invalid")
	ErrImmutable   = errors.New("immutable")
	ErrNotOwned    = errors.New("not owned")
	ErrTerminating = errors.New("terminating")
	ErrMissing     = errors.New("missing")
	ErrTooLarge    = errors.New("too large")
	ErrContested   = errors.New("contested")
)

// ErrUnserved is the ErrMissing of a whole kind.
var ErrUnserved = fmt.Errorf("%w", ErrMissing)

// ErrDenied is the class that package access exports.
var ErrDenied = errors.New("denied")

// worded is an error in the library's own words, which wraps its causes without repeating them.
type worded struct {
	text   string
	causes []error
}

func (w *worded) Error() string   { return w.text }
func (w *worded) Unwrap() []error { return w.causes }

// Errorf is fmt.Errorf for an error that is also class, which may be nil. Explain leaves such an error as it is.
func Errorf(class error, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	causes := []error{err}
	if class != nil {
		causes = append(causes, class)
	}
	return &worded{text: err.Error(), causes: causes}
}

// About names the object in err, and makes it one line.
func About(kind string, key types.NamespacedName, err error) error {
	text := strings.NewReplacer("\r", " ", "\n", " ").Replace(err.Error())
	return &worded{text: object.Name(kind, key) + ": " + text, causes: []error{err}}
}
