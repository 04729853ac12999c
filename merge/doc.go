// Package merge says what an object should look like, given what is stored (live) and what is wanted (desired).
//
// The functions are pure. None writes into its arguments, spare slice capacity included, so they are safe on objects
// from a cache. When nothing changes they return live itself and allocate nothing (rules that are written differently
// are the exception: comparing what they grant allocates). Otherwise the result is new, keeps the order of live, and
// ends with the additions in the order of desired. Long lists take linear time, except that thousands of rules
// that are written differently take longer, up to the limit that [SameRules] describes.
//
// [Inheritable] merges nothing: it picks what a dependent may take from its owner's metadata, and always returns a new map.
package merge
