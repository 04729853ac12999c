package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const usage = `Shows what operators that use rbackit hold, and cleans up after one that was uninstalled.

Usage:
  kubectl rbackit tree KIND/NAME                  All that an owner holds, in any namespace
  kubectl rbackit owners KIND/NAME                Who holds an object, and who added a binding's subjects
  kubectl rbackit orphans                         Claims without an owner, and owners that wait for a finalizer
  kubectl rbackit release KIND/NAME --manager M   Plan the clean-up of an owner that is gone or being deleted

KIND/NAME may also be written KIND NAME. KIND is a kind, a plural or a short name. If its CRD has gone,
write Kind.group, as orphans prints it.

Flags:
  -n, --namespace NAME    The namespace of KIND/NAME, or the one that orphans looks through
  -A, --all-namespaces    orphans: look through all namespaces, and cluster-scoped objects
  -o, --output FORMAT     json or yaml
      --manager NAME      release: the operator's name, as tree prints it
      --kinds KIND,...    release: these kinds, in place of ServiceAccounts, roles, bindings, ConfigMaps and Secrets
      --confirm DIGEST    release: carry out the plan that has this digest
      --kubeconfig FILE   As for kubectl
      --context NAME      As for kubectl
      --as USER           As for kubectl
      --as-group GROUP    As for kubectl
      --request-timeout   As for kubectl, such as 30s
`

// options is the command line, checked as far as that needs no server.
type options struct {
	command command
	// kind and name are the two halves of KIND/NAME or KIND NAME.
	kind, name string

	kubeconfig    string
	overrides     clientcmd.ConfigOverrides
	as            rest.ImpersonationConfig
	timeout       time.Duration
	allNamespaces bool
	output        format

	manager, confirm string
	kinds            []string
}

func parseOptions(args []string) (*options, error) {
	o := &options{}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "")
	flags.StringVar(&o.overrides.CurrentContext, "context", "", "")
	flags.StringVar(&o.as.UserName, "as", "", "")
	flags.StringArrayVar(&o.as.Groups, "as-group", nil, "")
	flags.Func("request-timeout", "", o.setTimeout)
	flags.StringVarP(&o.overrides.Context.Namespace, "namespace", "n", "", "")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "")
	flags.StringVarP((*string)(&o.output), "output", "o", "", "")
	flags.StringVar(&o.manager, "manager", "", "")
	flags.StringVar(&o.confirm, "confirm", "", "")
	flags.StringSliceVar(&o.kinds, "kinds", nil, "")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() == 0 || flags.Arg(0) == "help" {
		return nil, pflag.ErrHelp
	}
	if err := o.setCommand(flags.Arg(0), flags.Args()[1:]); err != nil {
		return nil, err
	}
	return o, o.checkFlags(flags.Arg(0), flags)
}

func (o *options) setTimeout(typed string) (err error) {
	if o.timeout, err = clientcmd.ParseTimeout(typed); err != nil || o.timeout < 0 {
		return errors.New("it is no length of time, such as 30s: correct --request-timeout")
	}
	return nil
}

// applyTo sets what clientcmd's overrides would drop in a Pod without a kubeconfig. --as would then do nothing, and a release
// would run with all the permissions of the Pod.
func (o *options) applyTo(config *rest.Config) {
	if o.as.UserName != "" {
		config.Impersonate = o.as
	}
	config.Timeout = o.timeout
}

func (o *options) setCommand(name string, args []string) error {
	switch name {
	case "tree":
		o.command = tree
	case "owners":
		o.command = owners
	case "release":
		o.command = release
	case "orphans":
		o.command = orphans
		if len(args) > 0 {
			return fmt.Errorf("orphans takes no argument, but got %q: choose a namespace with -n", args[0])
		}
		return nil
	default:
		return fmt.Errorf("unknown command %q: use tree, owners, orphans or release", name)
	}
	switch {
	case len(args) == 1:
		o.kind, o.name, _ = strings.Cut(args[0], "/")
	case len(args) == 2 && !strings.Contains(args[0], "/"):
		o.kind, o.name = args[0], args[1]
	}
	if o.kind == "" || o.name == "" || !isName(o.name) {
		return fmt.Errorf("%s needs one KIND/NAME or KIND NAME, such as backup/nightly, but got %q", name, args)
	}
	return nil
}

func (o *options) checkFlags(command string, flags *pflag.FlagSet) error {
	for _, only := range []struct{ flag, command string }{
		{"all-namespaces", "orphans"}, {"manager", "release"}, {"kinds", "release"}, {"confirm", "release"},
	} {
		if flags.Changed(only.flag) && command != only.command {
			return fmt.Errorf("--%s is only for %s: drop it", only.flag, only.command)
		}
	}
	switch namespace := o.overrides.Context.Namespace; {
	case !slices.Contains([]format{asText, asJSON, asYAML}, o.output):
		return fmt.Errorf("unknown output format %q: use json or yaml, or drop -o", o.output)
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("%q cannot be a namespace: correct -n", namespace)
	case command == "release" && strings.TrimSpace(o.manager) == "":
		return errors.New("release needs --manager: tree and orphans show the managers of an owner")
	case len(metav1validation.ValidateFieldManager(o.manager, nil)) > 0:
		return fmt.Errorf("no operator can have the name %q: correct --manager, or remove such a claim by hand", o.manager)
	case len(o.as.Groups) > 0 && o.as.UserName == "":
		return errors.New("--as-group needs --as: name a user")
	case flags.Changed("confirm") && o.confirm == "": // a script's variable was unset, and a mere plan would pass for success
		return errors.New("--confirm is empty: pass the digest that release prints without it")
	case flags.Changed("kinds") && (len(o.kinds) == 0 || slices.Contains(o.kinds, "")):
		return errors.New("--kinds has an empty kind: name each, or drop the flag")
	}
	return nil
}
