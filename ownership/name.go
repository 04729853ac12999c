package ownership

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// All of this file is a stored format. If a name changed, every operator would replace its dependents on an upgrade.
const (
	// nameHashLength gives 80 bits, so a tenant needs about 2^80 tries to find a name that collides with a given one.
	nameHashLength = 20
	// maxReadable is what a DNS label has left beside a hyphen and the hash.
	maxReadable = 63 - 1 - nameHashLength
	// minOwnerWord is how far the owner's namespace and name are cut before any part is.
	minOwnerWord = 8
)

// Name returns a name for a dependent of owner, such as "team-a-nightly-reader-5a1d55ea77df7e7ee0c5". Use it where the
// dependents of many owners meet: in another namespace, or cluster-wide. Joining the words yourself would give the owners
// team-a/nightly and team/a-nightly the same object.
//
// The name is a DNS label of at most 63 characters that starts with a letter, so it also suits a Service or a label's value.
// Up to 42 characters spell the owner's namespace, its name and the parts, of which the parts are shortened last. A hyphen and
// 20 hex digits follow: a hash of the exact arguments, which may be any strings. No release will change the result.
//
// Of the owner, only the namespace and the name count, so the result survives a restore from backup. The kind does not count,
// since a typed object often lacks it: two kinds of owner, or two operators, should pass different parts. A nil owner has an
// empty namespace and name.
//
// A CronJob's name may have only 52 characters. So may a StatefulSet's, which is otherwise accepted but gets no pods. For
// those, cut from the middle, which keeps the hash:
//
//	if len(name) > 52 {
//		name = name[:31] + name[len(name)-21:]
//	}
func Name(owner client.Object, parts ...string) string {
	words := append([]string{"", ""}, parts...)
	if !object.IsNil(owner) {
		words[0], words[1] = owner.GetNamespace(), owner.GetName()
	}
	return readableName(words) + "-" + nameHash(words)
}

// nameHash hashes the words as netstrings. A separator alone would not do, since a part may hold any byte.
func nameHash(words []string) string {
	var text []byte
	for _, word := range words {
		text = fmt.Appendf(text, "%d:%s,", len(word), word)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])[:nameHashLength]
}

// readableName spells a namespace, a name and parts in maxReadable characters. The longest words lose first, so that a short
// part such as "reader" stays whole beside a long one.
func readableName(words []string) string {
	slugs := make([]string, len(words))
	for i, word := range words {
		slugs[i] = slug(word)
	}
	shorten := func(some []string, minLength int) {
		for length := maxReadable; length >= minLength && len(joinSlugs(slugs)) > maxReadable; length-- {
			for i := range some {
				some[i] = cutSlug(some[i], length)
			}
		}
	}
	shorten(slugs[:2], minOwnerWord)
	shorten(slugs[2:], 1)
	return cutSlug(joinSlugs(slugs), maxReadable) // dozens of parts are too long even at one character each
}

// slug returns the runs of ASCII letters and digits in word, in lower case and joined by hyphens. It uses no Unicode table,
// since those change with Go's version.
func slug(word string) string {
	runs := strings.FieldsFunc(word, func(r rune) bool {
		isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !isLetter && !isDigit(r)
	})
	return strings.ToLower(strings.Join(runs, "-"))
}

// joinSlugs joins those that are not empty. A Service's name must start with a letter, so "x" leads if none would.
func joinSlugs(slugs []string) string {
	slugs = slices.DeleteFunc(slices.Clone(slugs), func(s string) bool { return s == "" })
	if len(slugs) == 0 || isDigit(rune(slugs[0][0])) {
		slugs = slices.Insert(slugs, 0, "x")
	}
	return strings.Join(slugs, "-")
}

func cutSlug(s string, length int) string { return strings.TrimSuffix(s[:min(len(s), length)], "-") }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
