package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// lock takes a lock that other processes respect, until the result is closed.
// The system releases it if the holder dies, so there is never a stale one.
func lock(ctx context.Context, path string, onWait func()) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		locked, err := tryLock(file)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
		}
		if locked {
			return file, nil
		}
		if first {
			onWait()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
