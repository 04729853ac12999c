package main

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// sameConnection goes with the advice to run kubectl, which might otherwise ask another cluster. The flags are not spelled out,
// since they may hold a token.
const sameConnection = "with the same connection flags"

// connection is kubectl's flags that say which cluster to reach, and as whom.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// timeout is overrides.Timeout, which check parses.
	timeout time.Duration
}

func (c *connection) bind(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	// The binding starts with an empty list, which would count as an override and wipe the kubeconfig's as-groups.
	c.overrides.AuthInfo.ImpersonateGroups = nil
	flags.StringVar(&c.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "")
}

// check refuses what is wrong whatever the kubeconfig says.
func (c *connection) check() (err error) {
	if c.timeout, err = clientcmd.ParseTimeout(c.overrides.Timeout); err != nil || c.timeout < 0 {
		return fmt.Errorf("%q is no length of time, such as 30s: correct --request-timeout", c.overrides.Timeout)
	}
	switch user := &c.overrides.AuthInfo; {
	case user.Impersonate == "" && len(user.ImpersonateGroups) > 0:
		return errors.New("--as-group needs --as: name a user")
	case user.Impersonate == "" && user.ImpersonateUID != "":
		return errors.New("--as-uid needs --as: name a user")
	}
	return nil
}

// load combines the flags with the kubeconfig, or in a Pod that has none, with the Pod's own configuration.
func (c *connection) load() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	if config, err = loader.ClientConfig(); err != nil {
		return nil, "", fmt.Errorf("cannot load the kubeconfig: %w: check KUBECONFIG, and connection flags such as --kubeconfig and --context", err)
	}
	c.applyTo(config)
	if flag := c.droppedCredential(config); flag != "" {
		return nil, "", fmt.Errorf("--%s would not be sent to %s: give an https:// address with --server, or drop the flag", flag, config.Host)
	}
	if namespace, _, err = loader.Namespace(); err != nil {
		return nil, "", fmt.Errorf("cannot tell the namespace: %w: give one with -n", err)
	}
	return config, namespace, nil
}

// applyTo sets what clientcmd's overrides would drop in a Pod without a kubeconfig. --as would then do nothing, and a release
// would run with all the permissions of the Pod.
func (c *connection) applyTo(config *rest.Config) {
	user := &c.overrides.AuthInfo
	if user.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups}
	}
	if user.Token != "" {
		config.BearerTokenFile = "" // a kubeconfig's tokenFile would win over --token
	}
	config.Timeout = c.timeout
}

// droppedCredential names a flag that clientcmd has left out of config. It does so for a server without TLS, such as kubectl
// proxy, and in a Pod without a kubeconfig. A release would then run as the proxy's user or as the Pod.
func (c *connection) droppedCredential(config *rest.Config) (flag string) {
	switch user := &c.overrides.AuthInfo; {
	case user.Token != "" && config.BearerToken == "":
		return clientcmd.FlagBearerToken
	case user.ClientCertificate != "" && config.CertFile == "":
		return clientcmd.FlagCertFile
	case user.Username != "" && config.Username == "":
		return clientcmd.FlagUsername
	}
	return ""
}

var urlCredentials = regexp.MustCompile(`://[^/\s]*@`)

// withoutURLCredentials masks the user and password of a --server or --proxy-url that a message quotes.
func withoutURLCredentials(message string) string {
	return urlCredentials.ReplaceAllLiteralString(message, "://***@")
}
