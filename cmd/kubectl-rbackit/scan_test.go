package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// claimSecrets gives the owner "lost" n Secrets.
func (w *world) claimSecrets(n int) {
	for i := range n {
		w.create(w.claimedBy(w.backupRef("lost"), &corev1.Secret{ObjectMeta: named(w.ns, fmt.Sprint("secret-", i))}))
	}
}

// shrinkPages checks that every list has a limit, and lowers that for Secrets, so that a few make several pages.
func (w *world) shrinkPages(then hook) {
	w.intercept(func(to http.ResponseWriter, r *http.Request) bool {
		if query := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/secrets") {
			assert.Equal(w, fmt.Sprint(pageSize), query.Get("limit"))
			query.Set("limit", "3")
			r.URL.RawQuery = query.Encode()
			return then != nil && then(to, r)
		}
		return false
	})
}

// pageWatcher counts, at each list of Secrets, how many earlier pages are still in memory.
type pageWatcher struct {
	client.Client
	pages    []weak.Pointer[metav1.ObjectMeta]
	mostKept int
}

func (p *pageWatcher) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	err := p.Client.List(ctx, list, opts...)
	switch page := list.(type) {
	case *corev1.SecretList:
		if len(page.Items) > 0 {
			p.note(&page.Items[0].ObjectMeta)
		}
	case *metav1.PartialObjectMetadataList:
		if page.Kind == "SecretList" && len(page.Items) > 0 {
			p.note(&page.Items[0].ObjectMeta)
		}
	}
	return err
}

func (p *pageWatcher) note(first *metav1.ObjectMeta) {
	runtime.GC()
	kept := 0
	for _, page := range p.pages {
		if page.Value() != nil {
			kept++
		}
	}
	p.pages, p.mostKept = append(p.pages, weak.Make(first)), max(p.mostKept, kept)
}

func TestEachCommandHoldsOnePageAtATime(t *testing.T) {
	w := newSoleWorld(t)
	w.claimSecrets(12)
	w.shrinkPages(nil)

	for _, args := range [][]string{{"tree", "bk/lost"}, {"orphans"}, releaseArgs("bk/lost")} {
		opts, err := parseOptions(append(args, "--kubeconfig", w.kubeconfig))
		require.NoError(t, err)
		c, err := connect(w.ctx, opts, newProgress(io.Discard))
		require.NoError(t, err)
		watcher := &pageWatcher{Client: c.client}
		c.client = watcher

		r, err := opts.command(w.ctx, c, opts)

		require.NoError(t, err)
		var printed strings.Builder
		require.NoError(t, write(&printed, asText, r))
		assert.Equal(t, 12, strings.Count(printed.String(), "secret-"), args)
		assert.GreaterOrEqual(t, len(watcher.pages), 4, args)
		assert.Zero(t, watcher.mostKept, args)
	}
}

func TestAListGoesOnAfterItsTokenHasExpired(t *testing.T) {
	w := newWorld(t)
	w.claimSecrets(7)
	var offersToken atomic.Bool
	// etcd keeps minutes of history, so the proxy plays the server's part: it refuses each token, and offers another.
	w.shrinkPages(func(to http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		token, renewed := strings.CutPrefix(query.Get("continue"), "renewed-")
		if token == "" || renewed {
			query.Set("continue", token)
			r.URL.RawQuery = query.Encode()
			return false
		}
		expired := apierrors.NewResourceExpired("too old")
		if offersToken.Load() {
			expired.ErrStatus.Continue = "renewed-" + token
		}
		return answer(to, expired)
	})

	r := w.run("orphans")
	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "could not be listed: Secret: too old")

	offersToken.Store(true)
	assert.Equal(t, 7, strings.Count(w.mustRun("orphans").stdout, "secret-"))
}

func TestCtrlCEndsACommandWhoseServerDoesNotAnswer(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/apis", "/secrets", "/secret-1"} {
		t.Run(path, func(t *testing.T) {
			w := newWorld(t)
			w.claimSecrets(3)
			p := w.plan("bk/lost")
			var interrupt context.CancelFunc
			w.ctx, interrupt = context.WithCancel(w.ctx)
			defer interrupt()
			w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if !strings.HasSuffix(r.URL.Path, path) {
					return false
				}
				interrupt()
				<-t.Context().Done()
				return true
			})

			r := w.carryOut(p, "bk/lost")

			assert.Equal(t, exitInterrupted, r.code)
			assert.Equal(t, "error: interrupted\n", r.stderr)
			if path == "/secret-1" {
				assert.Contains(t, r.stdout, "\nObjects released: 1.\n")
				assert.NotContains(t, r.stdout, "Failed")
				assert.Len(t, r.requests.Writes(), 1)
			} else {
				assert.Empty(t, r.stdout, "half a plan is not printed")
				assert.Empty(t, r.requests.Writes())
			}
		})
	}
}
