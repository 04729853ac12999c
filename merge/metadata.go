package merge

import "maps"

// Labels sets every key of desired, and keeps all other keys of live.
func Labels(live, desired map[string]string) (merged map[string]string, changed bool) {
	for key, want := range desired {
		if have, ok := live[key]; !ok || have != want {
			merged = make(map[string]string, len(live)+len(desired))
			maps.Copy(merged, live)
			maps.Copy(merged, desired)
			return merged, true
		}
	}
	return live, false
}

// Annotations sets every key of desired, and keeps all other keys of live.
func Annotations(live, desired map[string]string) (map[string]string, bool) {
	return Labels(live, desired)
}
