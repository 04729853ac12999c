package controlplane

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// tuning saves the processor time that servers spend on what a throwaway cluster does not need. No setting changes what
// is stored, admitted or authorized. The zero value changes nothing.
type tuning struct {
	// env is added to the environment of etcd and the API server.
	env []string
	// token stands for the administrator. The server would verify a client certificate's signature on every request.
	token string
}

func newTuning() tuning {
	return tuning{token: rand.Text(), env: []string{
		// At the default of 100, the API server spends a quarter of its time collecting garbage.
		"GOGC=400", "GOMEMLIMIT=1500MiB",
		// A server that takes every core for its own spins on those that its clients need.
		"GOMAXPROCS=" + strconv.Itoa(max(1, runtime.GOMAXPROCS(0)/2)),
	}}
}

func (t tuning) configure(dir string, etcd *envtest.Etcd, apiServer *envtest.APIServer) error {
	if t.token == "" {
		return nil
	}
	// envtest sets this only if --help lists it, and etcd 3.4 has it unlisted.
	etcd.Configure().Set("unsafe-no-fsync", "true")

	tokens := filepath.Join(dir, "tokens.csv")
	apiServer.Configure().
		Set("token-auth-file", tokens).
		Set("enable-priority-and-fairness", "false").
		// These limits take the place of priority and fairness, and refuse what it would queue.
		Set("max-requests-inflight", "0").
		Set("max-mutating-requests-inflight", "0")
	return os.WriteFile(tokens, []byte(t.token+",admin,,system:masters\n"), 0o600)
}

// kubeconfig returns envtest's kubeconfig, with the token in place of its certificate and without compression.
func (t tuning) kubeconfig(original []byte) ([]byte, error) {
	if t.token == "" {
		return original, nil
	}
	config, err := clientcmd.Load(original)
	if err != nil {
		return nil, err
	}
	for _, user := range config.AuthInfos {
		user.ClientCertificateData, user.ClientKeyData, user.Token = nil, nil, t.token
	}
	for _, cluster := range config.Clusters {
		cluster.DisableCompression = true
	}
	return clientcmd.Write(*config)
}
