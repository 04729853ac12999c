package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABadCommandLineIsRefusedBeforeAnyRequest(t *testing.T) {
	w := newWorld(t)
	for line, want := range map[string]string{
		"prune":                                "unknown command \"prune\": use tree, owners, orphans or release",
		"tree":                                 "tree needs one KIND/NAME",
		"tree backup":                          "tree needs one KIND/NAME or KIND NAME",
		"tree backup nightly weekly":           "tree needs one KIND/NAME",
		"tree backup/nightly weekly":           "tree needs one KIND/NAME",
		"tree backup backup/nightly":           "tree needs one KIND/NAME",
		"owners role ..":                       "owners needs one KIND/NAME",
		"owners secret/":                       "owners needs one KIND/NAME",
		"owners role/team-a/reader":            "owners needs one KIND/NAME",
		"orphans team-a":                       "choose a namespace with -n",
		"orphans --force":                      "unknown flag: --force",
		"orphans --as-group staff":             "--as-group needs --as",
		"orphans --request-timeout soon":       "correct --request-timeout",
		"orphans --request-timeout=-1s":        "correct --request-timeout",
		"orphans --request-timeout=":           "correct --request-timeout",
		"orphans --as-uid 7":                   "--as-uid needs --as",
		"orphans -o wide":                      "use json or yaml",
		"orphans -n Team_A":                    "cannot be a namespace",
		"tree bk/a -A":                         "--all-namespaces is only for orphans",
		"orphans --confirm 1":                  "--confirm is only for release",
		"release bk/a":                         "release needs --manager",
		"release bk/a --manager \x1b":          `no operator can have the name "\x1b"`,
		"release bk/a --manager m --confirm=":  "--confirm is empty",
		"release bk/a --manager m --kinds=":    "--kinds has an empty kind",
		"release bk/a --manager m --kinds=cm,": "--kinds has an empty kind",
	} {
		r := w.run(strings.Fields(line)...)
		assert.Equal(t, exitUsage, r.code, line)
		assert.Contains(t, r.stderr, want)
		assert.Empty(t, r.stdout, line)
		assert.Empty(t, r.requests, line)
	}
	for _, args := range [][]string{nil, {"help"}, {"release", "--help"}} {
		assert.Equal(t, usage, w.mustRun(args...).stdout)
	}
}

func TestKindAndNameMayBeTwoArguments(t *testing.T) {
	w := newWorld(t)
	w.stuck("nightly", role(w.far, "reader"))

	assert.Equal(t, w.mustRun("owners", "role/reader", "-n", w.far).stdout, w.mustRun("owners", "role", "-n", w.far, "reader").stdout)
	assert.Equal(t, w.mustRun("tree", "bk/nightly").stdout, w.mustRun("tree", "bk", "nightly").stdout)
	assert.Equal(t, w.plan("bk/nightly"), w.plan("bk", "nightly"))
}
