package rbackit_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// The snippets' heavy imports, so that go test has compiled them before the test's clock starts.
	_ "sigs.k8s.io/controller-runtime"
	_ "sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			texts[path] = string(text)
		}
	}
	return texts
}

func TestEveryGoSnippetCompiles(t *testing.T) {
	const preludePath = "testdata/prelude.go"
	prelude, err := os.ReadFile(preludePath)
	require.NoError(t, err)
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", preludePath)
	list.Stderr = os.Stderr
	listed, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	files := token.NewFileSet()
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })

	snippets := 0
	for path, text := range pages(t) {
		for _, at := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			snippets++
			code := fmt.Sprintf("\n//line %s:%d\n%s", path, strings.Count(text[:at[2]], "\n")+1, text[at[2]:at[3]])
			if !strings.HasPrefix(text[at[2]:], "func ") {
				code = "func _() error {" + code + "return nil\n}"
			}
			file, err := parser.ParseFile(files, preludePath, string(prelude)+code, 0)
			require.NoError(t, err)
			config := types.Config{Importer: packages, Error: func(err error) {
				if typeErr := (types.Error{}); !errors.As(err, &typeErr) || !strings.Contains(typeErr.Msg, "declared and not used") {
					t.Error(err)
				}
			}}
			_, _ = config.Check("snippet", files, []*ast.File{file}, nil)
		}
	}
	assert.Positive(t, snippets)
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "in %s", path)
			assert.True(t, link[2] == "" || slices.Contains(anchors(all[target]), link[2]), "%s in %s", link[0], path)
		}
	}
}

func TestEveryPageThatGoCodeNamesExists(t *testing.T) {
	mention := regexp.MustCompile(`docs/[a-z]+\.md`)
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		code, err := os.ReadFile(path)
		for _, page := range mention.FindAll(code, -1) {
			assert.FileExists(t, string(page), "in %s", path)
		}
		return err
	}))
}

func anchors(page string) (list []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		list = append(list, strings.ReplaceAll(words, " ", "-"))
	}
	return list
}
