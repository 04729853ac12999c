package manifest_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rbackit/rbackit/internal/manifest"
)

const (
	firstYAML = `apiVersion: v1
kind: ConfigMap
metadata:
  name: first
data:
  note: |
    café 😀
    ---
    a/b
`
	secondYAML = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: second}\n"
	bothYAML   = firstYAML + "---\n" + secondYAML

	firstFields  = `"metadata": {"name": "first"}, "data": {"note": "caf\u00e9 \ud83d\ude00\n---\na\/b\n"}`
	secondFields = `"metadata": {"name": "second"}`
	firstJSON    = `{"apiVersion": "v1", "kind": "ConfigMap", ` + firstFields + `}`
	secondJSON   = `{"apiVersion": "v1", "kind": "ConfigMap", ` + secondFields + `}`

	secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestParseReadsTheSameObjectsFromEverySavedForm(t *testing.T) {
	crlf := strings.ReplaceAll(bothYAML, "\n", "\r\n")
	forms := map[string]string{
		"plain":                   bothYAML,
		"CRLF":                    crlf,
		"CR":                      strings.ReplaceAll(bothYAML, "\n", "\r"),
		"byte order mark":         "\uFEFF" + bothYAML,
		"joined files with BOMs":  "\uFEFF---\n" + firstYAML + "\uFEFF---\n" + secondYAML,
		"joined CRLF with BOMs":   strings.ReplaceAll("\uFEFF---\n"+firstYAML+"\uFEFF---\n"+secondYAML, "\n", "\r\n"),
		"joined UTF-16":           inUTF16("---\n"+firstYAML, binary.LittleEndian) + inUTF16("---\n"+secondYAML, binary.LittleEndian),
		"joined JSON with BOMs":   "\uFEFF" + firstJSON + "\n\uFEFF" + secondJSON,
		"directive":               "%YAML 1.1\n---\n" + bothYAML,
		"object on the --- line":  firstYAML + "--- " + secondJSON,
		"UTF-16 of PowerShell":    inUTF16(crlf, binary.LittleEndian),
		"UTF-16 big-endian":       inUTF16(bothYAML, binary.BigEndian),
		"empty documents":         "---\n---\n" + firstYAML + "---\n\n---\nnull\n---\n" + secondYAML + "---\n",
		"comments":                "# head\n--- # one\n" + firstYAML + "---\n# only this\n---\n" + secondYAML + "# tail",
		"end markers":             "---\n" + firstYAML + "...\n---\n" + secondYAML + "...\n",
		"JSON among YAML":         firstYAML + "---\n" + secondJSON,
		"JSON stream":             firstJSON + secondJSON,
		"JSON lines with a BOM":   "\uFEFF" + firstJSON + "\r\n\t" + secondJSON + "\r\n",
		"JSON in UTF-16":          inUTF16(firstJSON+secondJSON, binary.LittleEndian),
		"JSON array":              "[" + firstJSON + "," + secondJSON + "]",
		"List":                    `{"apiVersion": "v1", "items": [` + firstJSON + "," + secondJSON + `], "kind": "List"}`,
		"List in a List":          `{"apiVersion": "v1", "kind": "List", "items": [` + firstJSON + `, {"apiVersion": "v1", "kind": "List", "items": [` + secondJSON + `]}]}`,
		"typed list, bare items":  `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{` + firstFields + `}, {` + secondFields + `}]}`,
		"empty lists":             "{apiVersion: v1, kind: List, items: []}\n---\n{apiVersion: v1, kind: SecretList, items: null}\n---\n" + bothYAML,
		"merge key":               firstYAML + "---\n<<: [{apiVersion: v1, kind: Secret}, {apiVersion: v2}]\nkind: ConfigMap\nmetadata: {name: second}",
		"JSON before YAML":        `{"apiVersion": "v1", "kind": "List", "items": []}` + "\n---\n" + bothYAML,
		"named typed list":        `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"name": "a"}, "items": [` + firstJSON + "," + secondJSON + `]}`,
		"last line of 4096 bytes": firstYAML + "---\nkind: ConfigMap\napiVersion: v1\n" + fmt.Sprintf("%-4096s", "metadata: {name: second}"),
	}
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			objects, err := manifest.Parse("in.yaml", []byte(text))
			require.NoError(t, err)
			require.Len(t, objects, 2)
			assert.Equal(t, map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap",
				"metadata": map[string]any{"name": "first"},
				"data":     map[string]any{"note": "café 😀\n---\na/b\n"},
			}, objects[0].Object)
			assert.Equal(t, map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "second"},
			}, objects[1].Object)
		})
	}
}

func TestParseReadsKeysAsWrittenAndValuesAsKubectlDoes(t *testing.T) {
	objects, err := manifest.Parse("in.yaml", []byte(`
apiVersion: example.com/v1
kind: Widget
spec:
  1.10: 2024-01-02
  on: yes
  007: "no"
  whole: &n 3
  again: *n
  fraction: 1.5
  nothing:
  raw: !!binary aGk=
  forced: !!str on
  "1.20": quoted
  yes: "!Passw0rd"
  null: `+"\uFFFD"+`
  merged: {a: own, <<: {a: default, b: default, y: default}, y: own}
  flow: {empty: , list: [a, # comment
    b]}
  folded: >
    a
    b

      indented
    c
  padded: |2+

     a

  last: |
    no newline`))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{
		"1.10": "2024-01-02", "on": true, "007": "no", "whole": int64(3), "again": int64(3),
		"fraction": 1.5, "nothing": nil, "raw": "hi", "forced": "on",
		"1.20": "quoted", "yes": "!Passw0rd", "null": "\uFFFD",
		"merged": map[string]any{"a": "own", "b": "default", "y": "own"},
		"flow":   map[string]any{"empty": nil, "list": []any{"a", "b"}},
		"folded": "a b\n\n  indented\nc\n", "padded": "\n a\n\n", "last": "no newline",
	}, objects[0].Object["spec"])
}

func TestParseLeavesKindsThatItDoesNotKnowToTheCluster(t *testing.T) {
	objects, err := manifest.Parse("in.yaml", []byte(`
- {apiVersion: networking.k8s.io/v1, kind: FutureRoute, metadata: {name: a}}
- {apiVersion: iam.example.com/v1, kind: Role, metadata: {name: a}}
- {apiVersion: example.com/v1, kind: AllowList, metadata: {name: a}, items: [x]}
- {apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}
`))
	require.NoError(t, err)
	assert.Len(t, objects, 4)
}

func TestParseRefusesWhatCouldBeMisreadAndQuotesNoValue(t *testing.T) {
	var aliases strings.Builder
	aliases.WriteString("a0: &a0 [x, x]\n")
	for i := range 40 {
		fmt.Fprintf(&aliases, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	cases := map[string]struct{ text, want string }{
		"missing separator":     {secondYAML + secondYAML, `document 1: line 4: mapping key "kind" already defined at line 1: keep one, or put ---`},
		"duplicate key":         {secondYAML + "---\n" + secretHead + "stringData:\n  a: hunter2\n  a: hunter2", `document 2: line 10: mapping key "a" already defined at line 9`},
		"duplicate JSON key":    {"{\"kind\": \"Secret\",\n\"data\": {\"a\": \"hunter2\",\n\"a\": \"\"}}", `document 1: duplicate field "data.a"`},
		"old apiVersion":        {"{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role}", "write kind: Role and apiVersion: rbac.authorization.k8s.io/v1"},
		"old typed list":        {"{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: RoleList, items: [{}]}", `item 1: kind "Role" of apiVersion "rbac.authorization.k8s.io/v1beta1"`},
		"wrong group":           {"{apiVersion: v1, kind: Role}", "apiVersion: rbac.authorization.k8s.io/v1"},
		"wrong case":            {"{apiVersion: rbac.authorization.k8s.io/v1, kind: Rolebinding}", "write kind: RoleBinding"},
		"misspelt kind":         {"{apiVersion: v1, kind: ServiceAcount}", `has no kind "ServiceAcount"`},
		"case of other kind":    {"{apiVersion: batch/v1, kind: Cronjob}", "write kind: CronJob"},
		"misspelt workload":     {"{apiVersion: apps/v1, kind: Deploy}", `has no kind "Deploy"`},
		"impossible kind":       {"{apiVersion: example.com/v1, kind: Report.}", `has no kind "Report."`},
		"impossible group":      {"{apiVersion: Batch/v1, kind: Job}", `"Batch/v1" has no kind`},
		"impossible version":    {"{apiVersion: batch/V1, kind: Job}", `"batch/V1" has no kind`},
		"Job without metadata":  {"{apiVersion: batch/v1, kind: Job}", "metadata is missing"},
		"custom, numeric name":  {"{apiVersion: example.com/v1, kind: Report, metadata: {name: 424242}}", "metadata.name is not text"},
		"no-break indentation":  {secretHead + "stringData:\n\u00A0\u00A0a: hunter2", "line 5 has a no-break space"},
		"tab after spaces":      {"a:\n  b: c\n\td: hunter2", "line 3 is indented with a tab"},
		"comment above JSON":    {"// saved\n{\n\"a\": \"hunter2\"\n}", "line 1 is a comment"},
		"no kind":               {secondYAML + "---\napiVersion: v1\npassword: hunter2", "document 2: kind is missing"},
		"no apiVersion":         {"kind: Role", "apiVersion is missing"},
		"kind is no text":       {"{apiVersion: v1, kind: [hunter2]}", "kind is missing, or is not text"},
		"bare item of List":     {"{apiVersion: v1, kind: List, items: [{metadata: {name: a}}]}", "item 1: kind is missing"},
		"null item":             {"{apiVersion: v1, kind: List, items: [null]}", "item 1: not a Kubernetes object"},
		"misspelt items":        {"{apiVersion: v1, kind: SecretList, item: []}", "items is missing"},
		"items is no list":      {"{apiVersion: v1, kind: List, items: {a: hunter2}}", "is not a list"},
		"prose":                 {"hunter2", "not a Kubernetes object"},
		"no metadata":           {"{apiVersion: v1, kind: Secret, name: a}", "metadata is missing"},
		"numeric namespace":     {"{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: 2024}}", "metadata.namespace is not text"},
		"value as an alias":     {secretHead + "stringData:\n  a: *hunter2", "starts with *"},
		"value with bad tag":    {secretHead + "stringData:\n  a: !!int hunter2", "tag or number cannot be read"},
		"bare wildcard":         {"verbs: [*]", "did not find expected alphabetic or numeric character"},
		"tab":                   {"metadata:\n\tname: hunter2", "line 2 is indented with a tab: use spaces"},
		"template":              {secretHead + "stringData:\n  a: {{ hunter2 }}", "line 5: a key is not text: if this is a {{ template }}"},
		"Markdown fence":        {"```yaml\n" + secondYAML + "```", "line 1 is a Markdown fence"},
		"comment in JSON":       {"// saved\n" + `{"a":"hunter2"}`, "not a Kubernetes object"},
		"no-break after key":    {"kind: Role\napiVersion:\u00A0v1\nrules: []", "line 2 has a no-break space"},
		"bad merge":             {"<<: hunter2", "map merge requires map"},
		"infinity":              {"a: .inf", "number cannot be read"},
		"alias loop":            {"a: &a [*a]", "a YAML alias"},
		"alias explosion":       {aliases.String(), "excessive aliasing"},
		"broken JSON":           {secondJSON + "\n{\"a\":\n  hunter2}", "document 2: not valid JSON at byte 83"},
		"cut JSON":              {`{"a": "hunter2"`, "ends too early"},
		"JSON missing a quote":  {`{"verbs": ["get", hunter2"]}`, "not valid JSON"},
		"huge JSON number":      {`{"a": 424242e999}`, "number cannot be read"},
		"password as a tag":     {secretHead + "stringData:\n  a: !hunter2", "document 1: not valid YAML: line 5: a value starts with !, which makes it a tag: put it in quotes"},
		"password as a !! tag":  {secretHead + "stringData:\n  a: !!hunter2", "line 5: a value starts with !"},
		"unknown tag":           {secondYAML + "---\n" + secretHead + "stringData:\n  a: !vault hunter2", "document 2: not valid YAML: line 9: a value starts with !"},
		"tag in a list":         {"verbs: [get, !hunter2 ]", "line 1: a value starts with !"},
		"key quoted and bare":   {"on: hunter2\n'on': b", `line 2: mapping key "on" already defined`},
		"joined flow objects":   {"{apiVersion: v1, kind: Pod}\n{a: hunter2}", "document 2: not valid YAML"},
		"object after ...":      {secondYAML + "...\n" + secondYAML, "document 2: not valid YAML"},
		"after empty documents": {"# head\n---\n---\n" + secondYAML + "---\n---\nkind: Role", "document 2: apiVersion is missing"},
		"numeric name":          {"{apiVersion: v1, kind: Secret, metadata: {name: 424242}}", "metadata.name is not text"},
		"Latin-1 after a BOM":   {"\uFEFF{\"a\": \"hunter2\xe9\"}", "not UTF-8"},
		"Latin-1":               {secretHead + "stringData: {a: hunter2\xe9}", "not UTF-8"},
		"UTF-16 without BOM":    {inUTF16(secondYAML, binary.LittleEndian)[2:], "control characters are not allowed"},
		"cut UTF-16":            {inUTF16(secondYAML, binary.LittleEndian) + "x", "not valid YAML"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			objects, err := manifest.Parse("in.yaml", []byte(tc.text))
			require.ErrorContains(t, err, tc.want)
			assert.Regexp(t, `^in\.yaml: `, err.Error())
			assert.NotRegexp(t, "hunter2|424242", err.Error())
			assert.Empty(t, objects)
		})
	}
}

func TestReadFileNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rbac.yaml")
	_, err := manifest.ReadFile(path)
	require.ErrorIs(t, err, os.ErrNotExist)

	require.NoError(t, os.WriteFile(path, []byte("kind: Role"), 0o600))
	_, err = manifest.ReadFile(path)
	assert.ErrorContains(t, err, path+": document 1")
}

func FuzzParseReturnsOnlyWhatUnstructuredCanHold(f *testing.F) {
	for _, seed := range []string{bothYAML, firstJSON + secondJSON, "a: &a {<<: *a}", inUTF16(bothYAML, binary.BigEndian)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, _ := manifest.Parse("in.yaml", data)
		for _, obj := range objects {
			_, err := obj.DeepCopy().MarshalJSON()
			require.NoError(t, err)
		}
	})
}
