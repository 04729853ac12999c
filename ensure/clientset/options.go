package clientset

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// Option configures a [Client]. A nil Option is ignored.
type Option func(*settings) error

type settings struct {
	informed []informedKind
	dynamic  dynamic.Interface
	mapper   meta.RESTMapper
	schemes  []*runtime.Scheme
}

type informedKind struct {
	factory informers.SharedInformerFactory
	kind    client.Object
}

// Informers answers typed reads of these kinds from f's informers. [Client] registers them with f, so call f.Start after
// it. The option adds up, as for one factory in each of several namespaces.
//
// A read never waits for an informer: it goes to the API server while one has not synced, or has stopped. So does a Get
// of an object that the informers lack, since f may be limited to a namespace or by a selector. A typed List shows only
// what they hold. Unstructured reads, and lists with a limit or a field selector, always go to the API server.
//
// A client for ensure.Reader must not have this option.
//
// So a create costs a get as well, and a member outside f costs a get in each Sync, but is still pruned. With ensure.InNamespaces,
// a first Sync lists in each of those namespaces; with only Roles, give a factory for each. Ensurer.Index adds no index: Sync
// filters the informers' objects by label.
func Informers(f informers.SharedInformerFactory, kinds ...client.Object) Option {
	return func(s *settings) error {
		if isNil(f) || len(kinds) == 0 {
			return errs.Errorf(errs.ErrInvalid, "clientset.Informers lacks its factory or its kinds: pass both, as in Informers(f, &rbacv1.Role{})")
		}
		for _, kind := range kinds {
			s.informed = append(s.informed, informedKind{f, kind})
		}
		return nil
	}
}

// Dynamic serves all other kinds through d, typed or Unstructured. An owner of such a kind needs it to get or lose its
// finalizer. When mapper lacks a kind, it is reset if it can be, so that a CRD may be installed later.
//
// While the CRD of a kind in ensure.Manages is absent, each Sync asks discovery for it.
func Dynamic(d dynamic.Interface, mapper meta.RESTMapper) Option {
	return func(s *settings) error {
		if isNil(d) || isNil(mapper) {
			return errs.Errorf(errs.ErrInvalid, "clientset.Dynamic lacks its client or its RESTMapper: pass both")
		}
		s.dynamic, s.mapper = d, mapper
		return nil
	}
}

// Scheme adds the types that s has when [Client] is called to those of client-go's scheme, and changes neither. It tells
// the kind of an object from a generated clientset or lister, which leave TypeMeta empty. The option adds up.
//
// Without [Dynamic] the owner cannot be read. Every member must then do without a finalizer, Finalize needs
// ensure.WithoutFinalizer, and Sync fails when it meets a claim with another UID, as after a restore.
func Scheme(s *runtime.Scheme) Option {
	return func(to *settings) error {
		if s == nil {
			return errs.Errorf(errs.ErrInvalid, "the scheme given to clientset.Scheme is nil: pass that of your generated clientset")
		}
		to.schemes = append(to.schemes, s)
		return nil
	}
}

// scheme joins the schemes, since that of a generated clientset has none of the built-in kinds.
func (s *settings) scheme() *runtime.Scheme {
	if len(s.schemes) == 0 {
		return clientgoscheme.Scheme
	}
	joined := runtime.NewScheme()
	for _, scheme := range append([]*runtime.Scheme{clientgoscheme.Scheme}, s.schemes...) {
		for gvk := range scheme.AllKnownTypes() {
			if obj, err := scheme.New(gvk); err == nil && !joined.Recognizes(gvk) {
				joined.AddKnownTypeWithName(gvk, obj)
			}
		}
	}
	return joined
}
