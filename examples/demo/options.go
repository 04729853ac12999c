package main

import (
	"errors"
	"flag"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/util/validation"
)

type options struct {
	files      []string
	namespace  string
	dryRun     bool
	kubeconfig string
}

// parseOptions prints its own errors, as package flag does.
func parseOptions(args []string, stderr io.Writer) (options, error) {
	var opts options
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Func("f", "ensure the objects in this `file` twice, instead of telling the story (repeatable; - is standard input)",
		func(path string) error {
			opts.files = append(opts.files, path)
			return nil
		})
	flags.StringVar(&opts.namespace, "n", "", "with -f, the `namespace` for objects that name none (default: the kubeconfig's, or \"default\")")
	flags.BoolVar(&opts.dryRun, "dry-run", false, "print the diff, checked by the server, and store nothing on your cluster")
	flags.StringVar(&opts.kubeconfig, "kubeconfig", "", "use the cluster in this `file`, instead of a throwaway one (KUBECONFIG is ignored)")
	if err := flags.Parse(args); err != nil {
		return options{}, err
	}
	if err := opts.validate(flags.Args()); err != nil {
		_, _ = fmt.Fprintln(stderr, err)
		flags.Usage()
		return options{}, err
	}
	return opts, nil
}

func (o options) validate(extra []string) error {
	switch {
	case len(extra) > 0:
		return fmt.Errorf("unexpected argument %q: put -f before each file", extra[0])
	case o.namespace == "":
		return nil
	case len(o.files) == 0:
		return errors.New("-n needs -f: the story has its own namespaces")
	}
	if problems := validation.IsDNS1123Label(o.namespace); len(problems) > 0 {
		return fmt.Errorf("-n %q: %s", o.namespace, problems[0])
	}
	return nil
}
