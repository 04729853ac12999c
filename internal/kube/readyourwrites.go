package kube

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// skipReadYourWrites keeps a request out of the read-your-writes mode of newer controller-runtime. That mode starts an
// informer for the kind of each request, even an Uncached one, and after a dry run it waits for a change that never comes.
type skipReadYourWrites struct{}

func (skipReadYourWrites) ApplyToGet(o *client.GetOptions)   { disableReadYourWrites(o) }
func (skipReadYourWrites) ApplyToList(o *client.ListOptions) { disableReadYourWrites(o) }

// disableReadYourWrites needs reflection because the oldest supported controller-runtime lacks the field.
func disableReadYourWrites[Options any](options *Options) {
	if field := reflect.ValueOf(options).Elem().FieldByName("DisableReadYourWritesConsistency"); field.Kind() == reflect.Bool {
		field.SetBool(true)
	}
}
