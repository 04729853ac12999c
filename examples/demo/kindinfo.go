package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/uses"
)

// kindInfo is what the cluster and the files say about a kind. With skip or err, the rest may be unset.
type kindInfo struct {
	kind       kind
	namespaced bool
	crd        string // the name of its CRD, if the files have that
	isNew      bool   // the cluster serves it only once it has that CRD
	skip       string // why its objects are left out
	err        error  // why its objects fail
}

func lookUpKinds(ctx context.Context, s *stage, objects []*unstructured.Unstructured) (map[schema.GroupVersionKind]kindInfo, error) {
	crds := map[schema.GroupKind]*unstructured.Unstructured{}
	for _, obj := range objects {
		if obj.GroupVersionKind() == crdKind {
			crds[inLowerCase(definedKind(obj))] = obj
		}
	}
	infos := map[schema.GroupVersionKind]kindInfo{}
	for _, obj := range objects {
		gvk := obj.GroupVersionKind()
		if _, done := infos[gvk]; done {
			continue
		}
		info, err := lookUpKind(ctx, s, gvk, crds[inLowerCase(gvk.GroupKind())])
		if affectsEveryKind(err) {
			return nil, err
		}
		info.err = err
		infos[gvk] = info
	}
	return infos, nil
}

// lookUpKind asks the cluster, and then crd, which is the files' CRD for the kind, or nil. The cluster goes first
// because no CRD can change the scope of a kind that is served.
func lookUpKind(ctx context.Context, s *stage, gvk schema.GroupVersionKind, crd *unstructured.Unstructured) (kindInfo, error) {
	// rbackit reads the kinds with built-in rules as their Go types, in whichever form it is given them.
	typed := slices.ContainsFunc(kinds.AllBuiltIn(), func(k *kinds.Kind) bool { return k.GVK == gvk })
	info := kindInfo{kind: kind{GroupVersionKind: gvk, typed: typed}}
	if crd != nil {
		info.crd = crd.GetName()
		if info.skip = callOutThrough(crd); info.skip != "" {
			return info, nil
		}
	}
	resource, err := s.discover(gvk)
	switch {
	case err != nil:
		return info, err
	case resource != nil && resource.Kind != gvk.Kind:
		return info, misspelt(resource.Kind)
	case resource != nil && !canBeEnsured(resource):
		info.skip = "the cluster does not let anybody store objects of this kind"
	case resource != nil:
		info.kind.resource, info.namespaced = resource.Name, resource.Namespaced
	case crd == nil:
		info.skip = s.whyUnserved(gvk)
	case definedKind(crd).Kind != gvk.Kind:
		return info, misspelt(definedKind(crd).Kind)
	case !uses.Serves(crd, gvk.Version):
		info.skip = fmt.Sprintf("its CRD %s does not serve the version %s", printable(info.crd), gvk.Version)
	default:
		info.kind.resource, info.namespaced = specText(crd, "names", "plural"), specText(crd, "scope") != "Cluster"
		info.isNew = true
	}
	if info.skip == "" {
		info.skip, err = s.callOutOfKind(ctx, info.kind)
	}
	return info, err
}

func inLowerCase(kind schema.GroupKind) schema.GroupKind {
	return schema.GroupKind{Group: kind.Group, Kind: strings.ToLower(kind.Kind)}
}

// misspelt is a failure, since a skip would let the run succeed without an object that the cluster would take.
func misspelt(kind string) error {
	return fmt.Errorf("the kind has another letter case: write kind: %s", printable(kind))
}
