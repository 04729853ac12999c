package kube

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// skipReadYourWrites keeps a request out of the read-your-writes mode of newer controller-runtime. That mode starts an
// informer for the kind of each request, even an Uncached one, and after a dry run, or a write outside the cache's
// filter, it waits for an event that never comes. The writer's own memory does that mode's job for rbackit's reads.
type skipReadYourWrites struct{}

func (skipReadYourWrites) ApplyToGet(o *client.GetOptions)   { disableReadYourWrites(o) }
func (skipReadYourWrites) ApplyToList(o *client.ListOptions) { disableReadYourWrites(o) }

const disableField = "DisableReadYourWritesConsistency"

// cachedGet is UnsafeDisableDeepCopy and skipReadYourWrites, for the read that every call makes. It has looked the field
// up in advance.
type cachedGet struct{ disableIndex []int }

func newCachedGet() client.GetOption {
	field, ok := reflect.TypeFor[client.GetOptions]().FieldByName(disableField)
	if !ok || field.Type.Kind() != reflect.Bool {
		return client.UnsafeDisableDeepCopy
	}
	return cachedGet{disableIndex: field.Index}
}

func (c cachedGet) ApplyToGet(o *client.GetOptions) {
	client.UnsafeDisableDeepCopy.ApplyToGet(o)
	reflect.ValueOf(o).Elem().FieldByIndex(c.disableIndex).SetBool(true)
}

// disableReadYourWrites needs reflection because the oldest supported controller-runtime lacks the field.
func disableReadYourWrites[Options any](options *Options) {
	if field := reflect.ValueOf(options).Elem().FieldByName(disableField); field.Kind() == reflect.Bool {
		field.SetBool(true)
	}
}
