package ensure

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/ownwrites"
	"github.com/rbackit/rbackit/internal/record"
)

// Ensurer writes objects for one operator. It is safe for concurrent use, and has nothing to close. Make one for the
// life of the process: it remembers its own recent writes, and its calls share them.
type Ensurer struct {
	cluster  *cluster
	defaults settings
}

// cluster is what an Ensurer shares with those derived from it.
type cluster struct {
	client  client.Client
	manager string
	// recordKey is the annotation of the manager's record when it acts for no owner.
	recordKey         string
	reservedScopeHash string
	getOptions        []client.GetOption

	queues queues
	// memory stands apart because its timers keep it alive for minutes, which must not go for the client.
	memory  *ownwrites.Memory
	indexes indexes
}

// New returns an Ensurer that reads and writes through c, usually the manager's cache-backed client.
//
// manager names the operator. It is the field manager of every write and part of every claim and record, so it must
// never change. opts are defaults for each call, and are ignored by calls that they cannot apply to. With a nil client,
// an empty manager or a bad option, every call fails with [ErrInvalid].
func New(c client.Client, manager string, opts ...Option) *Ensurer {
	e := &Ensurer{cluster: &cluster{
		client:            c,
		manager:           manager,
		recordKey:         record.Prefix + claim.ID(manager, claim.Owner{}),
		reservedScopeHash: claim.Hash(""),
		getOptions:        []client.GetOption{client.UnsafeDisableDeepCopy},
		memory:            &ownwrites.Memory{},
	}}
	switch {
	case c == nil:
		e.defaults.refuse("the client is nil: pass the manager's to ensure.New")
	case strings.TrimSpace(manager) == "":
		e.defaults.refuse("the manager's name is empty: pass the operator's name to ensure.New")
	case len(manager) > metav1validation.FieldManagerMaxLength || !utf8.ValidString(manager) ||
		strings.ContainsFunc(manager, func(r rune) bool { return !unicode.IsPrint(r) }):
		e.defaults.refuse("the manager's name %q cannot be a field manager: use at most %d bytes of printable text",
			manager, metav1validation.FieldManagerMaxLength)
	default:
		e.defaults.scheme = c.Scheme()
	}
	return e.With(opts...)
}

// With returns an Ensurer that has opts as further defaults, and shares e's write queues and memory.
func (e *Ensurer) With(opts ...Option) *Ensurer {
	derived := &Ensurer{defaults: *e.settings(opts)}
	derived.defaults.given = 0
	if e != nil {
		derived.cluster = e.cluster
	}
	return derived
}

// settings returns the defaults with opts on top. The result must not be changed.
func (e *Ensurer) settings(opts []Option) *settings {
	if e == nil || e.cluster == nil {
		var unmade settings
		unmade.refuse("the Ensurer was not made by ensure.New: use that")
		return &unmade
	}
	return e.defaults.with(opts)
}

// Ensure creates desired, or merges it into the stored object. It never changes desired.
//
// desired is a ServiceAccount, Role, RoleBinding, ClusterRole, ClusterRoleBinding, ConfigMap or Secret, typed or
// Unstructured; other kinds need [MergeWith] or [MetadataOnly]. The typed methods say how each kind is merged. Labels
// and annotations are set key by key, and rbackit's own keys are ignored. Owner references and finalizers are set on
// creation only.
//
// A copy of a live object, known by its UID or resourceVersion, will do, also for another namespace: its server-set
// metadata, owner references, finalizers and kubectl's last-applied annotation are ignored.
//
// The error is the Result's Err if the call Failed, and otherwise nil.
func (e *Ensurer) Ensure(ctx context.Context, desired client.Object, opts ...Option) (Result, error) {
	return e.do(ctx, &call{intent: ensuring, opts: e.settings(opts)}, desired)
}

// EnsureMetadata is [Ensurer.Ensure] with [MetadataOnly].
func (e *Ensurer) EnsureMetadata(ctx context.Context, desired client.Object, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, append([]Option{MetadataOnly()}, opts...)...)
}

// EnsureAbsent deletes the object of any kind that obj names. If there is none the result is Unchanged. A binding or
// role that finalizers would keep is emptied first, so Deleted means revoked.
//
// With [OwnedBy] it releases that owner's claim, which deletes the object only if nobody else holds it, and skips an
// object that the owner does not hold. Without, it refuses an object that an owner holds with [ErrNotOwned].
func (e *Ensurer) EnsureAbsent(ctx context.Context, obj client.Object, opts ...Option) (Result, error) {
	return e.do(ctx, &call{intent: releasing, opts: e.settings(opts)}, obj)
}
