// Package config holds the manifests that install namespacesync.
package config

import _ "embed" // for go:embed

// CRD is the CustomResourceDefinition of NamespaceSync, as YAML.
//
//go:embed crd/namespacesync.rbackit.example_namespacesyncs.yaml
var CRD string
