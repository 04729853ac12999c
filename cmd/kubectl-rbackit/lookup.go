package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// state is what the server has said about an owner.
type state string

const (
	alive    state = "Alive"
	deleting state = "Deleting"
	gone     state = "Gone"
	unknown  state = "Unknown"
)

// owner is an owner as it was looked up.
type owner struct {
	ref
	State state `json:"state"`
	// Reason says why the state is unknown.
	Reason string `json:"reason,omitempty"`

	uid        types.UID
	finalizers []string
}

func (o owner) String() string { return fmt.Sprintf("%s (%s)", o.ref, o.stateText()) }

func (o owner) stateText() string {
	if o.State == unknown {
		return fmt.Sprintf("%s: %s", o.State, o.Reason)
	}
	return string(o.State)
}

// lookUp calls an owner gone only on a NotFound that names it, or if no CRD has its kind.
func (c *cluster) lookUp(ctx context.Context, r ref) owner {
	doubt := func(err error) owner { return owner{ref: r, State: unknown, Reason: err.Error()} }
	k := c.servedKind(r.groupKind())
	if k == nil {
		if err := c.checkCRDGone(ctx, r.groupKind()); err != nil {
			return doubt(err)
		}
		return owner{ref: r, State: gone}
	}
	if k.Namespaced != (r.Namespace != "") {
		return doubt(errors.New("the claim and the server disagree on whether its kind has namespaces"))
	}
	if !isName(r.Namespace) || !isName(r.Name) {
		return doubt(errors.New("no object can have that name"))
	}
	live := metadataOf(k.GVK)
	if err := c.client.Get(ctx, r.key(), live); isNotFound(err, r) {
		return owner{ref: r, State: gone}
	} else if err != nil {
		return doubt(err)
	}
	found := owner{ref: r, State: alive, uid: live.UID, finalizers: live.Finalizers}
	if live.DeletionTimestamp != nil {
		found.State = deleting
	}
	return found
}

// isName reports whether text is one segment of a path. The metadata client joins segments unchecked, so with a name such as
// "../secrets/key" a forged claim would choose what is requested with an administrator's permissions.
func isName(text string) bool { return len(rest.IsValidPathSegmentName(text)) == 0 }

// isNotFound tells the API server's word on r from the 404 of a proxy, or of a server that lacks the kind.
func isNotFound(err error, r ref) bool {
	details := errs.StatusOf(err).Details
	namesIt := details != nil && details.Name == r.Name && details.Group == r.Group
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && namesIt
}

// checkCRDGone returns nil if a kind that discovery has not shown can have no objects.
func (c *cluster) checkCRDGone(ctx context.Context, gk schema.GroupKind) error {
	if err, asked := c.crdChecks[gk]; asked {
		return err
	}
	for _, gap := range c.undiscovered {
		if gap.Group == gk.Group {
			return errors.New(gap.Reason)
		}
	}
	// A built-in API can be switched off, and its objects are still in etcd then.
	if !strings.Contains(gk.Group, ".") || c.client.Scheme().IsGroupRegistered(gk.Group) {
		return errors.New("the server does not serve its kind, which is in no CRD's group")
	}
	name, err := c.findCRD(ctx, gk)
	if err != nil {
		err = fmt.Errorf("the server does not serve its kind, and the CRDs cannot be read: %w", err)
	} else if name != "" {
		err = fmt.Errorf("its CRD %s exists, but is not served", name)
	}
	c.crdChecks[gk] = err
	return err
}

// findCRD returns the name of the CRD of gk, or "". That name has the plural in it, which a claim lacks, so it takes a list.
func (c *cluster) findCRD(ctx context.Context, gk schema.GroupKind) (string, error) {
	crds := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	inGroup := map[string]types.UID{}
	err := c.list(ctx, kindOf(crds, false), query{}, func(crd client.Object) {
		if _, group, _ := strings.Cut(crd.GetName(), "."); group == gk.Group {
			inGroup[crd.GetName()] = crd.GetUID()
		}
	})
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(inGroup)) {
		uid := inGroup[name]
		if c.crdKinds[uid] == "" {
			crd := &unstructured.Unstructured{}
			crd.SetGroupVersionKind(crds)
			if err := c.client.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
				return "", err
			}
			c.crdKinds[uid], _, _ = unstructured.NestedString(crd.Object, "spec", "names", "kind")
		}
		if c.crdKinds[uid] == gk.Kind {
			return name, nil
		}
	}
	return "", nil
}
