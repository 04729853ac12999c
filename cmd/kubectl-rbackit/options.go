package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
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

Connection flags, as for kubectl:
  Kubeconfig      --kubeconfig FILE, --context NAME, --cluster NAME, --user NAME
  Server          -s, --server URL, --proxy-url URL, --request-timeout 30s, --disable-compression
  TLS             --certificate-authority FILE, --tls-server-name NAME, --insecure-skip-tls-verify
  Credentials     --token TOKEN, --client-certificate FILE, --client-key FILE, --username NAME, --password PASSWORD
  Impersonation   --as USER, --as-group GROUP, --as-uid UID
`

// options is the command line, checked as far as that needs no server.
type options struct {
	command command
	// kind and name are the two halves of KIND/NAME or KIND NAME.
	kind, name string

	connection    connection
	allNamespaces bool
	output        format

	manager, confirm string
	kinds            []string
}

func parseOptions(args []string) (*options, error) {
	o := &options{}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.connection.bind(flags)
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "")
	flags.StringVarP((*string)(&o.output), "output", "o", "", "")
	flags.StringVar(&o.manager, "manager", "", "")
	flags.StringVar(&o.confirm, "confirm", "", "")
	flags.StringSliceVar(&o.kinds, "kinds", nil, "")
	if err := flags.Parse(args); err != nil {
		return nil, withoutFlagValue(err)
	}
	if flags.NArg() == 0 || flags.Arg(0) == "help" {
		return nil, pflag.ErrHelp
	}
	if err := o.setCommand(flags.Arg(0), flags.Args()[1:]); err != nil {
		return nil, err
	}
	return o, o.checkFlags(flags.Arg(0), flags)
}

// withoutFlagValue cuts the value from pflag's complaint about -token=..., with one dash, which would put the token in a log.
func withoutFlagValue(err error) error {
	var unknown *pflag.NotExistError
	var malformed *pflag.InvalidSyntaxError
	if errors.As(err, &unknown) || errors.As(err, &malformed) {
		complaint, _, _ := strings.Cut(err.Error(), "=")
		return errors.New(complaint)
	}
	return err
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
	switch namespace := o.connection.overrides.Context.Namespace; {
	case !slices.Contains([]format{asText, asJSON, asYAML}, o.output):
		return fmt.Errorf("unknown output format %q: use json or yaml, or drop -o", o.output)
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("%q cannot be a namespace: correct -n", namespace)
	case command == "release" && strings.TrimSpace(o.manager) == "":
		return errors.New("release needs --manager: tree and orphans show the managers of an owner")
	case len(metav1validation.ValidateFieldManager(o.manager, nil)) > 0:
		return fmt.Errorf("no operator can have the name %q: correct --manager, or remove such a claim by hand", o.manager)
	case flags.Changed("confirm") && o.confirm == "": // a script's variable was unset, and a mere plan would pass for success
		return errors.New("--confirm is empty: pass the digest that release prints without it")
	case flags.Changed("kinds") && (len(o.kinds) == 0 || slices.Contains(o.kinds, "")):
		return errors.New("--kinds has an empty kind: name each, or drop the flag")
	}
	return o.connection.check()
}
