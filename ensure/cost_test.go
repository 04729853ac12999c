package ensure_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func TestAConfigMapFullOfXMLIsPatched(t *testing.T) {
	w := newWorld(t)
	// JSON encoders escape < and > by default, in six bytes each.
	document := func(element string) strs { return strs{"xml": strings.Repeat(element, 95<<20/100/len(element))} }
	m := create(w, configMap(w.ns, "x", document("<a>1</a>")))
	defer w.delete(m)

	w.expect(ensure.Patched)(newEnsurer(w.uncached()).Ensure(w.ctx, configMap(w.ns, "x", document("<b>2</b>"))))
	assert.True(t, strings.HasPrefix(stored(w, m).Data["xml"], "<b>2</b>"))
}

// meteredTransport adds up the bytes of the answers, after decompression.
type meteredTransport struct {
	next     http.RoundTripper
	received *atomic.Int64
}

func (m meteredTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(r)
	if err == nil {
		response.Body = meteredBody{response.Body, m.received}
	}
	return response, err
}

type meteredBody struct {
	io.ReadCloser
	received *atomic.Int64
}

func (m meteredBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.received.Add(int64(n))
	return n, err
}

func TestTheCollectorDoesNotFetchTheDataOfAnotherManagersSecrets(t *testing.T) {
	w := newSerialWorld(t) // other tests' Secrets would count too
	const count, size = 100, 64 << 10
	manages := ensure.Manages(&corev1.Secret{})
	theirs := newUnbounded(w.uncached(), "another-operator", manages).For(w.owner(w.ns, "theirs"))
	for i := range count {
		theirs.Add(secret(w.ns, fmt.Sprint("large-", i), strs{"k": strings.Repeat("x", size)}))
	}
	w.sync(theirs)
	defer func() {
		require.NoError(t, server.admin.DeleteAllOf(w.ctx, &corev1.Secret{}, client.InNamespace(w.ns)))
	}()
	w.rbac = newEnsurer(w.uncached(), manages)
	w.orphan(secret(w.namespace(), "orphan", strs{"k": "v"}))

	var received atomic.Int64
	config := rest.CopyConfig(server.Config())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return meteredTransport{next, &received} })
	c := w.connect(config, nil)
	results := w.sweepTwice(w.collector(newUnbounded(c, manager, manages, ensure.Reader(c))))
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(results))
	assert.Less(t, received.Load(), int64(count*size/4), "bytes received in two sweeps")
}
