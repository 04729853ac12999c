package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

// hostile has a terminal escape in its 7-bit and 8-bit forms, line breaks, a tab, a delete, a bidi override and an invisible tag.
const hostile = "x\x1b[2J\u009b1m\r\nforged\t\x7f\u202e\U000e0041\"é"

func assertPrintable(t *testing.T, text string) {
	t.Helper()
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }), "%q", text)
	assert.NotContains(t, text, "\nforged")
}

func TestHostileTextIsPrintedAsText(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	w.create(binding(w.ns, hostile))
	w.sync(operator(manager).For(nightly).Scope(hostile).Add(binding(w.ns, hostile, hostile), ensure.WhenForeign(ensure.Contribute)))
	w.delete(nightly)
	forged := binding(w.ns, hostile)
	require.True(t, w.exists(forged))
	require.NoError(t, ownership.Set(forged, ownership.Claim{Manager: hostile, Owner: ownership.Ref{Group: hostile, Kind: hostile, Name: hostile}}))
	require.NoError(t, server.admin.Update(w.ctx, forged))
	w.fail("/secrets", apierrors.NewServiceUnavailable(hostile))

	for _, args := range [][]string{{"tree", "bk/nightly"}, {"owners", "rolebinding/" + hostile}, {"orphans"}, releaseArgs("bk/nightly")} {
		text, inJSON, inYAML := w.run(args...), w.run(append(args, "-ojson")...), w.run(append(args, "-oyaml")...)
		assertPrintable(t, text.stdout+text.stderr+inJSON.stdout+inYAML.stdout)
		assert.Contains(t, text.stdout, `x\x1b[2J\u009b1m\r\nforged\t\x7f\u202e\U000e0041\"é`)
		converted, err := yaml.YAMLToJSON([]byte(inYAML.stdout))
		require.NoError(t, err)
		assert.JSONEq(t, inJSON.stdout, string(converted))
	}
	assert.Equal(t, hostile, w.plan("bk/nightly").Items[0].Object.Name, "a program gets the name as it is")
}

func TestYAMLHasBlocksAndQuotedStrings(t *testing.T) {
	var out strings.Builder
	require.NoError(t, write(&out, asYAML, &treeReport{
		Owner: owner{ref: ref{Kind: "Namespace", Name: "no"}, State: alive},
		Items: []held{{Object: ref{Kind: "Role", Name: "1"}, terms: terms{Retain: true}}},
	}))
	assert.Equal(t, `items:
- object:
    kind: "Role"
    name: "1"
  retain: true
owner:
  kind: "Namespace"
  name: "no"
  state: "Alive"
`, out.String())
}

func TestNoSecretValueIsPrinted(t *testing.T) {
	w := newWorld(t)
	const value, former = "present-password", "former-password"
	secret := func(name string) *corev1.Secret {
		s := &corev1.Secret{ObjectMeta: named(w.far, name), Data: map[string][]byte{"password": []byte(value)}}
		s.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"` + former + `"}}`}
		return s
	}
	nightly, held := w.backup("nightly"), w.backupRef("nightly")
	w.create(&corev1.Secret{ObjectMeta: named(w.far, "contributed")})
	w.sync(operator(manager).For(nightly).Add(secret("own")).Add(secret("contributed"), ensure.WhenForeign(ensure.Contribute)))
	damaged := w.claimedBy(held, secret("damaged"))
	damaged.GetAnnotations()[claimKey(held)] = `{"format":1,"manager":"` + value + `"}`
	damaged.GetAnnotations()["record.rbackit/a"] = value
	w.create(damaged)
	w.delete(nightly)
	webhook.Install(t, server.admin, w.far, func(r webhook.Request) error {
		return fmt.Errorf("keep %s and %v", r.Old.(*corev1.Secret).Data["password"], r.Old.GetAnnotations())
	})
	confirm := releaseArgs("bk/nightly", "--confirm", w.plan("bk/nightly").Digest)

	for _, args := range [][]string{{"tree", "bk/nightly"}, {"owners", "secret/damaged", "-n", w.far}, {"orphans", "-n", w.far}, confirm} {
		for _, output := range []string{"", "json", "yaml"} {
			r := w.run(append(args, "--output="+output)...)
			assert.Contains(t, r.stdout, "Secret")
			for _, spelling := range []string{value, former, base64.StdEncoding.EncodeToString([]byte(value))} {
				assert.NotContains(t, r.stdout+r.stderr, spelling)
			}
		}
	}
	assert.Contains(t, w.run(confirm...).stdout, "/own: admission refused the change")

	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/secrets") {
			assert.Contains(t, r.Header.Get("Accept"), "as=PartialObjectMetadata", "only release fetches a Secret's data")
		}
		return false
	})
	w.mustRun("tree", "bk/nightly")
	w.mustRun("owners", "secret/own", "-n", w.far)
	w.mustRun("orphans")
}

func TestASecretValueInTheErrorOfABrokenWebhookIsNotPrinted(t *testing.T) {
	w := newWorld(t)
	w.stuck("nightly", &corev1.Secret{ObjectMeta: named(w.far, "key"), Data: map[string][]byte{"pin": []byte("x#7")}})
	// The server passes on the body of a webhook's HTTP error, which may echo the request.
	broken := apierrors.NewInternalError(errors.New(`failed calling webhook "audit": cannot parse x#7`))
	w.intercept(func(to http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodDelete && answer(to, broken)
	})

	r := w.confirm("bk/nightly")

	assert.Contains(t, r.stdout, "/key: the server answered 500 Internal Server Error")
	assert.NotContains(t, r.stdout+r.stderr, "x#7")
}

func TestOneHugeCellDoesNotWidenTheOtherRows(t *testing.T) {
	huge := strings.Repeat("m", 100_000)
	var out strings.Builder
	require.NoError(t, write(&out, asText, &orphansReport{Items: []finding{
		{Problem: problem(ownership.Void), Object: ref{Kind: "Role", Name: "plain"}, Manager: manager},
		{Problem: problem(ownership.Void), Object: ref{Kind: "Role", Name: "forged"}, Manager: huge},
	}}))

	assert.Less(t, out.Len(), len(huge)+1000)
	assert.Contains(t, out.String(), huge, "nothing is cut")
}
