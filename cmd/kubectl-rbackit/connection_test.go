package main

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

func TestAsGroupGivesTheUserThatGroup(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")

	w.expectRefusal("forbidden", "owners", "bk/nightly", "--as=jane")
	w.mustRun("owners", "bk/nightly", "--as=jane", "--as-group=staff", "--as-group=system:masters")
}

func TestTheFlagsHoldForAPodsOwnConfiguration(t *testing.T) {
	opts, err := parseOptions([]string{"orphans", "--as=jane", "--as-group=staff", "--as-uid=7", "--request-timeout=30s"})
	require.NoError(t, err)
	inCluster := &rest.Config{}

	opts.connection.applyTo(inCluster)

	assert.Equal(t, rest.ImpersonationConfig{UserName: "jane", UID: "7", Groups: []string{"staff"}}, inCluster.Impersonate)
	assert.Equal(t, 30*time.Second, inCluster.Timeout)
}

func TestRequestTimeoutGivesUpOnAServerThatDoesNotAnswer(t *testing.T) {
	w := newWorld(t)
	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		hangs := strings.HasSuffix(r.URL.Path, "/apis")
		if hangs {
			<-r.Context().Done()
		}
		return hangs
	})

	w.expectRefusal("for its kinds", "orphans", "--request-timeout=10ms")
}

func (w *world) file(content []byte) (path string) {
	path = filepath.Join(w.TempDir(), "file")
	require.NoError(w, os.WriteFile(path, content, 0o600))
	return path
}

func (w *world) editKubeconfig(edit func(*clientcmdapi.Config)) {
	config, err := clientcmd.LoadFromFile(w.kubeconfig)
	require.NoError(w, err)
	edit(config)
	require.NoError(w, clientcmd.WriteToFile(*config, w.kubeconfig))
}

func TestTheKubeconfigsImpersonationHoldsUntilAsReplacesIt(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")
	w.editKubeconfig(func(config *clientcmdapi.Config) {
		config.AuthInfos["root"] = &clientcmdapi.AuthInfo{Impersonate: "root", ImpersonateGroups: []string{"system:masters"}}
		config.Contexts["near"].AuthInfo = "root"
	})

	w.mustRun("owners", "bk/nightly")
	w.expectRefusal(`User "jane" cannot get`, "owners", "bk/nightly", "--as=jane", "--as-uid=7")
}

func TestFlagsAloneReachAServer(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")
	w.kubeconfig = w.file(nil)
	admin := server.Config()
	authority := "--certificate-authority=" + w.file(admin.CAData)
	with := func(flags ...string) []string {
		return slices.Concat([]string{"owners", "bk", "nightly", "-n", w.ns, "-s", admin.Host, "--token", admin.BearerToken}, flags)
	}

	w.mustRun(with(authority)...)
	w.mustRun(with("--insecure-skip-tls-verify")...)
	w.expectRefusal("failed to verify certificate", with()...)
	w.expectRefusal("not elsewhere.example", with(authority, "--tls-server-name=elsewhere.example")...)
	w.expectRefusal("provide credentials", with(authority, "--token=wrong")...)
}

func TestClusterUserAndTokenOverrideTheContext(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")
	admin := server.Config()
	w.editKubeconfig(func(config *clientcmdapi.Config) {
		config.Clusters["direct"] = &clientcmdapi.Cluster{Server: admin.Host, CertificateAuthorityData: admin.CAData}
		config.AuthInfos["admin"] = &clientcmdapi.AuthInfo{TokenFile: w.file([]byte(admin.BearerToken))}
	})
	args := []string{"owners", "bk/nightly", "--cluster=direct", "--user=admin"}

	assert.Empty(t, w.mustRun(args...).requests, "nothing goes through the context's proxy")
	w.expectRefusal("provide credentials", append(args, "--token=wrong")...)
}

func TestAClientCertificateIsPresented(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")
	// The shared server gives out no client certificate, so a front that demands one stands before it.
	proxy, err := url.Parse(w.startProxy())
	require.NoError(t, err)
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(proxy))
	front.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	front.StartTLS()
	t.Cleanup(front.Close)
	certificate, key, err := cert.GenerateSelfSignedCertKey("jane", nil, nil)
	require.NoError(t, err)

	w.mustRun("owners", "bk/nightly", "--server", front.URL, "--insecure-skip-tls-verify",
		"--client-certificate", w.file(certificate), "--client-key", w.file(key))
}

func TestACredentialThatWouldNotBeSentIsRefused(t *testing.T) {
	w := newWorld(t) // its proxy has no TLS, and acts as the administrator

	w.expectRefusal("--token would not be sent", "orphans", "--token=limited")
	w.expectRefusal("--username would not be sent", "orphans", "--username=jane", "--password=limited")
	w.expectRefusal("--client-certificate would not be sent", "orphans", "--client-certificate", w.file(nil), "--client-key", w.file(nil))
}

func TestAPlanPrintsNoToken(t *testing.T) {
	w := newWorld(t)
	w.stuck("nightly", role(w.far, "reader"))
	admin := server.Config()

	r := w.mustRun(releaseArgs("bk/nightly", "-s", admin.Host, "--certificate-authority", w.file(admin.CAData), "--token", admin.BearerToken)...)

	assert.Contains(t, r.stdout, "repeat the command with --confirm")
	assert.NotContains(t, r.stdout, admin.BearerToken)
}

func TestAnErrorPrintsNoTokenOrPassword(t *testing.T) {
	w := newWorld(t)
	address := strings.TrimPrefix(server.Config().Host, "https://")
	for line, want := range map[string]string{
		"orphans -token=hush":                               "in -token",
		"orphans ---password=hush":                          "bad flag syntax: ---password",
		"orphans https://jane:hush@" + address:              "takes no argument",
		"orphans -s https://jane:hush@" + address:           "kubectl api-resources works with the same connection flags",
		"orphans --proxy-url ftp://jane:hush@" + address:    "proxy-url",
		"orphans --token=hush --username=a --password=hush": "more than one authentication method",
	} {
		r := w.run(strings.Fields(line)...)
		assert.Contains(t, r.stderr, want)
		assert.NotContains(t, r.stderr, "hush")
	}
}

func TestTheHelpNamesEveryConnectionFlag(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(connection).bind(flags)

	flags.VisitAll(func(flag *pflag.Flag) {
		assert.Regexp(t, "--"+flag.Name+`[ ,\n]`, usage)
	})
}
