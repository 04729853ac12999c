package fields

import (
	"maps"
	"slices"
)

// KeepStored makes f, the desired fields, want the data that stored has under keys, whatever it wanted there before. It
// reports whether f still wants a value for one of keys that stored lacks.
func (f *Fields) KeepStored(stored *Fields, keys []string) (lacks bool) {
	lacks = slices.ContainsFunc(keys, func(key string) bool { return f.hasData(key) && !stored.hasData(key) })
	// A ConfigMap may have the key in data where it is wanted in binaryData, or the other way round.
	f.dropData(func(key string) bool { return slices.Contains(keys, key) && stored.hasData(key) })
	f.Text = withValues(f.Text, stored.Text, keys)
	f.Binary = withValues(f.Binary, stored.Binary, keys)
	f.SecretData = withValues(f.SecretData, stored.SecretData, keys)
	return lacks
}

func (f *Fields) hasData(key string) bool {
	return has(f.Text, key) || has(f.Binary, key) || has(f.SecretData, key)
}

// withValues returns a copy of m with what from has under keys, or m itself if that is nothing.
func withValues[V any](m, from map[string]V, keys []string) map[string]V {
	picked := map[string]V{}
	for _, key := range keys {
		if value, ok := from[key]; ok {
			picked[key] = value
		}
	}
	if len(picked) == 0 {
		return m
	}
	maps.Copy(picked, m)
	return picked
}

// DropData removes these keys of data.
func (f *Fields) DropData(keys []string) {
	f.dropData(func(key string) bool { return slices.Contains(keys, key) })
}

// HasAnyData reports whether f has one of these keys of data.
func (f *Fields) HasAnyData(keys []string) bool { return slices.ContainsFunc(keys, f.hasData) }

// AllData returns a new map of a ConfigMap's or a Secret's data, as pods see it. The values may share memory with f.
func (f *Fields) AllData() map[string][]byte {
	all := make(map[string][]byte, len(f.Text)+len(f.Binary)+len(f.SecretData))
	for key, text := range f.Text {
		all[key] = []byte(text)
	}
	maps.Copy(all, f.Binary)
	maps.Copy(all, f.SecretData)
	return all
}
