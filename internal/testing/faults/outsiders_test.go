package faults_test

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

// What others do around a steward: namespaces give and withdraw consent, controllers copy its claims, and another owner
// asks for what it has retained.

func (s *steward) meddle() {
	for _, namespace := range []string{s.namespace, s.keepersNamespace} {
		switch {
		case !s.consents[namespace] && s.chance(2):
			s.setConsent(namespace, true)
		case s.consents[namespace] && s.chance(6):
			s.setConsent(namespace, false)
		}
	}
	if a := s.estate.assets[s.random.IntN(len(s.estate.assets))]; len(claimsOn(s.stored[a.at])) > 0 && s.chance(2) {
		s.copyClaim(a)
	}
	for _, a := range s.estate.assets {
		switch stored := s.stored[a.at]; {
		case stored == nil:
		case stored.GetDeletionTimestamp() != nil: // no controller runs that would take off a volume claim's protection
			s.patchMetadata(a.at, `{"finalizers":null}`)
			s.stored[a.at], s.unseen = nil, true
		case isRetained(stored) && s.chance(3):
			s.covet(a)
		}
	}
}

func (s *steward) setConsent(namespace string, given bool) {
	value := "null"
	if given {
		value = `"true"`
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, s.name, value))
	obj := &corev1.Namespace{}
	obj.Name = namespace
	s.persist(func() error { return s.admin.Patch(s.ctx, obj, patch) })
	s.consents[namespace] = given
}

// copyClaim makes an object of another kind with the name, labels and annotations of a member, as a controller does for what
// it derives. It has no ownerReference, so only rbackit could change or delete it.
func (s *steward) copyClaim(a asset) {
	at := place{[]string{"Secret", volumeClaim, "Role", "RoleBinding"}[s.random.IntN(4)], a.at.name}
	if at == a.at || s.copies[at] != nil {
		return
	}
	obj := s.object(asset{at: at, keys: []string{"k0"}})
	obj.SetLabels(s.stored[a.at].GetLabels())
	obj.SetAnnotations(s.stored[a.at].GetAnnotations())
	s.persist(func() error { return client.IgnoreAlreadyExists(s.admin.Create(s.ctx, obj)) })
	s.copies[at] = s.read(at)
	s.remember("the claim on %v is copied to a %s", a.at, at.kind)
}

// checkCopies reads those whose names have the prefix.
func (s *steward) checkCopies(prefix string) error {
	for at, made := range s.copies {
		if !strings.HasPrefix(at.name, prefix) {
			continue
		}
		if stored := s.read(at); stored == nil || stored.GetResourceVersion() != made.GetResourceVersion() {
			return fmt.Errorf("%v has only a copy of a claim, and was changed or deleted: it is %s", at, describeAsset(stored))
		}
		s.estates.add(sparedCopy)
	}
	return nil
}

// covet has another owner ensure a retained object, without Adopt.
func (s *steward) covet(a asset) {
	a.quirk = plain
	_, err := s.process.rbac.Ensure(s.ctx, s.desired(a),
		ensure.OwnedBy(s.permanentOwner), ensure.WithoutFinalizer(), ensure.Allow(access.Anywhere()))
	s.countStewards(err)
	s.process.endCall()
	stored := s.read(a.at)
	untouched := stored != nil && stored.GetResourceVersion() == s.stored[a.at].GetResourceVersion()
	switch {
	case untouched && errors.Is(err, ensure.ErrNotOwned):
		s.estates.add(refusedRival)
	case !untouched || !mentionsFault(err):
		s.report(fmt.Errorf("%v was retained, and another owner was not refused (%q): it is %s", a.at, fmt.Sprint(err), describeAsset(stored)))
	}
}
