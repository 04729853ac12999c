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
		"plain":                  bothYAML,
		"CRLF":                   crlf,
		"CR":                     strings.ReplaceAll(bothYAML, "\n", "\r"),
		"byte order mark":        "\uFEFF" + bothYAML,
		"joined files with BOMs": "\uFEFF" + firstYAML + "\uFEFF---\n" + secondYAML,
		"UTF-16 of PowerShell":   inUTF16(crlf, binary.LittleEndian),
		"UTF-16 big-endian":      inUTF16(bothYAML, binary.BigEndian),
		"empty documents":        "---\n---\n" + firstYAML + "---\n\n---\nnull\n---\n" + secondYAML + "---\n",
		"comments":               "# head\n--- # one\n" + firstYAML + "---\n# only this\n---\n" + secondYAML + "# tail",
		"end markers":            "%YAML 1.1\n---\n" + firstYAML + "...\n---\n" + secondYAML + "...\n",
		"JSON among YAML":        firstYAML + "---\n" + secondJSON,
		"JSON stream":            firstJSON + secondJSON,
		"JSON lines with a BOM":  "\uFEFF" + firstJSON + "\r\n\t" + secondJSON + "\r\n",
		"JSON in UTF-16":         inUTF16(firstJSON+secondJSON, binary.LittleEndian),
		"JSON array":             "[" + firstJSON + "," + secondJSON + "]",
		"List":                   `{"apiVersion": "v1", "items": [` + firstJSON + "," + secondJSON + `], "kind": "List"}`,
		"List in a List":         `{"apiVersion": "v1", "kind": "List", "items": [` + firstJSON + `, {"apiVersion": "v1", "kind": "List", "items": [` + secondJSON + `]}]}`,
		"typed list, bare items": `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{` + firstFields + `}, {` + secondFields + `}]}`,
		"empty lists":            "{apiVersion: v1, kind: List, items: []}\n---\n{apiVersion: v1, kind: SecretList, items: null}\n---\n" + bothYAML,
		"merge key":              firstYAML + "---\nkind: ConfigMap\n<<: [{apiVersion: v1, kind: Secret}, {apiVersion: v2}]\nmetadata: {name: second}",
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

func TestParseKeepsKeysAsWrittenAndReadsValuesAsKubectlDoes(t *testing.T) {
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
`))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{
		"1.10": "2024-01-02", "on": true, "007": "no", "whole": int64(3), "again": int64(3),
		"fraction": 1.5, "nothing": nil, "raw": "hi", "forced": "on",
	}, objects[0].Object["spec"])
}

func TestParseReturnsOtherKindsAsUnsupported(t *testing.T) {
	objects, err := manifest.Parse("in.yaml", []byte(`
- {apiVersion: v1, kind: Namespace}
- {apiVersion: apps/v1, kind: Deployment}
- {apiVersion: iam.example.com/v1, kind: Role}
- {apiVersion: example.com/v1, kind: AllowList, metadata: {name: a}, items: [x]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}
`))
	require.NoError(t, err)
	var supported []bool
	for _, obj := range objects {
		supported = append(supported, manifest.Supported(obj))
	}
	assert.Equal(t, []bool{false, false, false, false, true}, supported)
}

func TestParseRefusesWhatCouldBeMisreadAndQuotesNoValue(t *testing.T) {
	var aliases strings.Builder
	aliases.WriteString("a0: &a0 [x, x]\n")
	for i := range 40 {
		fmt.Fprintf(&aliases, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	cases := map[string]struct{ text, want string }{
		"missing separator":  {secondYAML + secondYAML, `document 1: line 4: the key "kind" is already on line 1: keep one, or put ---`},
		"duplicate key":      {secondYAML + "---\n" + secretHead + "stringData:\n  a: hunter2\n  a: hunter2", `document 2: line 10: the key "a" is already on line 9`},
		"duplicate JSON key": {"{\"kind\": \"Secret\",\n\"data\": {\"a\": \"hunter2\",\n\"a\": \"\"}}", `line 3: the key "a" is already on line 2`},
		"old apiVersion":     {"{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role}", "write kind: Role and apiVersion: rbac.authorization.k8s.io/v1"},
		"old typed list":     {"{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: RoleList, items: [{}]}", `item 1: kind "Role" of apiVersion "rbac.authorization.k8s.io/v1beta1"`},
		"wrong group":        {"{apiVersion: v1, kind: Role}", "apiVersion: rbac.authorization.k8s.io/v1"},
		"wrong case":         {"{apiVersion: rbac.authorization.k8s.io/v1, kind: Rolebinding}", "write kind: RoleBinding"},
		"misspelt kind":      {"{apiVersion: v1, kind: ServiceAcount}", `has no kind "ServiceAcount"`},
		"no kind":            {secondYAML + "---\napiVersion: v1\npassword: hunter2", "document 2: from line 5: kind is missing"},
		"no apiVersion":      {"kind: Role", "apiVersion is missing"},
		"kind is no text":    {"{apiVersion: v1, kind: [hunter2]}", "kind is not text"},
		"bare item of List":  {"{apiVersion: v1, kind: List, items: [{metadata: {name: a}}]}", "item 1: kind is missing"},
		"null item":          {"{apiVersion: v1, kind: List, items: [null]}", "item 1: not a Kubernetes object"},
		"misspelt items":     {"{apiVersion: v1, kind: SecretList, item: []}", `unknown field "item"`},
		"items is no list":   {"{apiVersion: v1, kind: List, items: {a: hunter2}}", "items is not a list"},
		"prose":              {"hunter2", "not a Kubernetes object"},
		"no metadata":        {"{apiVersion: v1, kind: Secret, name: a}", "metadata is missing"},
		"numeric namespace":  {"{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: 2024}}", "metadata.namespace is not text"},
		"boolean label":      {"{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {b: yes}}}", `metadata.labels["b"] is not text`},
		"numeric value":      {secretHead + "stringData: {pin: 424242}", `stringData["pin"] is not text`},
		"data is no mapping": {secretHead + "stringData: hunter2", "stringData is not a mapping"},
		"value as an alias":  {secretHead + "stringData:\n  a: *hunter2", "starts with *"},
		"value as a tag":     {secretHead + "stringData:\n  a: !hunter2", "line 5: a value starts with !"},
		"value with bad tag": {secretHead + "stringData:\n  a: !!int hunter2", "line 5: a value does not fit its tag"},
		"bare wildcard":      {"verbs: [*]", `as in "*"`},
		"tab":                {"metadata:\n\tname: hunter2", "line 2: found character that cannot start any token: indent with spaces"},
		"template":           {secretHead + "stringData:\n  a: {{ hunter2 }}", "line 5: a key is not text"},
		"Markdown fence":     {"```yaml\n" + secondYAML + "```", "line 1 is a Markdown fence"},
		"comment in JSON":    {"// saved\n" + `{"a":"hunter2"}`, "line 1 is a // comment"},
		"no-break after key": {"kind: Role\napiVersion:\u00A0v1\nrules: []", "line 2 has a no-break space"},
		"no-break indent":    {secretHead + "stringData:\n\u00A0\u00A0a: hunter2", "line 5: indented with no-break spaces"},
		"no-break in a list": {"verbs: [get,\u00A0list]", "line 1: a value starts or ends with a no-break space"},
		"bad merge":          {"<<: hunter2", "<< takes a mapping"},
		"infinity":           {"a: .inf", "not finite"},
		"alias loop":         {"a: &a [*a]", "aliases expand too far"},
		"alias explosion":    {aliases.String(), "aliases expand too far"},
		"broken JSON":        {secondJSON + "\n{\"a\":\n  hunter2}", "document 2: not valid JSON: line 3, column 3"},
		"cut JSON":           {`{"a": "hunter2`, "ends too early"},
		"Latin-1":            {secretHead + "stringData: {a: hunter2\xe9}", "line 4 is not UTF-8"},
		"UTF-16 without BOM": {inUTF16(secondYAML, binary.LittleEndian)[2:], "line 1 is not UTF-8"},
		"cut UTF-16":         {inUTF16(secondYAML, binary.LittleEndian) + "x", "damaged"},
		"lone surrogate":     {inUTF16(secondYAML, binary.LittleEndian) + "\x00\xd8", "damaged"},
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
