package apply

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/internal/kinds"
)

// The server works out some defaults from other fields, but only while they are unset. Nobody owns such a default, so no apply
// removes it, and it goes stale: a NetworkPolicy that was created without egress rules does not enforce those that it gains.

// derived is such a field. Its row acts only if the body leaves it unset, and no other manager owns it.
type derived struct {
	// in is the name of the map that has the field.
	in, field string
	isStale   func(pair) bool
	// isDefault reports whether a stored map has the value that the server would derive. It may be nil.
	isDefault func(stored map[string]any) bool
	// remedy returns what to send. Without one, the server ignores whatever is sent.
	remedy func(sent map[string]any) any
}

func sendNull(map[string]any) any { return nil }

func derivedIn(kind schema.GroupKind) []derived {
	switch kind.String() {
	case "NetworkPolicy.networking.k8s.io":
		return []derived{{"spec", "policyTypes", hasStalePolicyTypes, hasDefaultPolicyTypes, sendNull}}
	case "Job.batch": // if that is a change, the server refuses it
		return []derived{{"spec", "completions", changesCompletions, nil, completionsOf}}
	case "Service":
		return []derived{
			{"spec", "clusterIP", dropsHeadless, nil, nil},
			{"spec", "ipFamilyPolicy", hasStaleFamilyPolicy, nil, func(sent map[string]any) any { return familyPolicyOf(sent) }},
		}
	case "Pod": // its image can be changed, but not its pull policy
		return nil
	}
	pod := kinds.PodSpecPath(kind)
	if pod == "" {
		return nil
	}
	return []derived{
		{pod + ".containers[]", "imagePullPolicy", changesImage, hasDefaultPullPolicy, sendNull},
		{pod + ".initContainers[]", "imagePullPolicy", changesImage, hasDefaultPullPolicy, sendNull},
	}
}

// acts reports whether the row has work to do in p.
func (d derived) acts(p pair) bool {
	isUnset := p.sent[d.field] == nil || p.sent[d.field] == ""
	if p.name != d.in || !isUnset || p.stored[d.field] == nil {
		return false
	}
	// A restore writes the defaults too. Only the value tells them from what somebody had chosen.
	field, isDefault := p.field(d.field), d.isDefault != nil && d.isDefault(p.stored)
	isOthers := field.has(foreignChoice) || field.has(foreign) && !isDefault
	return !isOthers && d.isStale(p)
}

// rederive adds to content what makes the server work out the stale defaults of live again. If nothing can, it says why.
func (b *body) rederive(content map[string]any, live *stored) (immutable error) {
	rows := derivedIn(b.kind.GVK.GroupKind())
	if len(rows) == 0 {
		return nil
	}
	for _, p := range pairsOf(content, live) {
		for _, row := range rows {
			switch {
			case !row.acts(p):
			case row.remedy == nil:
				return errors.New(p.field(row.field).name + " is " + asText(p.stored[row.field]) + ", which cannot be unset")
			default:
				p.sent[row.field] = row.remedy(p.sent)
			}
		}
	}
	return nil
}

// staleAtRest returns the defaults that went stale under an earlier release. Only policyTypes is repaired without a change of the
// body, since it decides what is enforced, and no pod rolls for it.
func (b *body) staleAtRest(live *stored) []string {
	kind, spec := b.kind.GVK.GroupKind(), asMap(live.content["spec"])
	if !isNetworkPolicy(kind) || hasDefaultPolicyTypes(spec) {
		return nil
	}
	if !derivedIn(kind)[0].acts(pair{live.root().field("spec"), asMap(b.content["spec"]), spec}) {
		return nil
	}
	return []string{"spec.policyTypes"}
}

func isNetworkPolicy(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
}

func policyTypesOf(spec map[string]any) []any {
	if len(asList(spec["egress"])) > 0 {
		return []any{"Ingress", "Egress"}
	}
	return []any{"Ingress"}
}

func hasDefaultPolicyTypes(spec map[string]any) bool {
	return slices.Equal(asList(spec["policyTypes"]), policyTypesOf(spec))
}

func hasStalePolicyTypes(p pair) bool {
	return !slices.Equal(asList(p.stored["policyTypes"]), policyTypesOf(p.sent))
}

func completionsOf(spec map[string]any) any {
	if spec["parallelism"] == nil {
		return 1
	}
	return nil
}

func changesCompletions(p pair) bool {
	gainsParallelism := p.sent["parallelism"] != nil && !p.field("parallelism").has(ownApply)
	return gainsParallelism || p.field("completions").has(ownApply)
}

// changesImage overlooks a mirror that admission has put before the image, and a digest that it has put after the tag.
// Otherwise any change, even of a label, could give the pods another policy, and roll them.
func changesImage(p pair) bool {
	sent, stored := "/"+asText(p.sent["image"]), "/"+asText(p.stored["image"])
	hasTag := strings.Contains(sent[strings.LastIndex(sent, "/"):], ":")
	isPinned := hasTag && strings.Contains(stored, sent+"@")
	return !strings.HasSuffix(stored, sent) && !isPinned
}

func hasDefaultPullPolicy(container map[string]any) bool {
	name, _, hasDigest := strings.Cut(asText(container["image"]), "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || tag == "" && !hasDigest {
		return container["imagePullPolicy"] == "Always"
	}
	return container["imagePullPolicy"] == "IfNotPresent"
}

func isHeadless(spec map[string]any) bool {
	return spec["clusterIP"] == "None" || slices.Contains(asList(spec["clusterIPs"]), any("None"))
}

// dropsHeadless is false if admission has made the Service headless, as it would a new one.
func dropsHeadless(p pair) bool {
	wasSent := p.field("clusterIP").has(ownApply) || p.field("clusterIPs").has(ownApply)
	wantsAddress := !isHeadless(p.sent) && p.sent["type"] != "ExternalName"
	return isHeadless(p.stored) && wasSent && wantsAddress
}

func familyPolicyOf(spec map[string]any) string {
	if isHeadless(spec) && len(asMap(spec["selector"])) == 0 {
		return "RequireDualStack"
	}
	return "SingleStack"
}

// hasStaleFamilyPolicy leaves a policy that admission has set, unless its source changes. SingleStack would cost the Service
// its second address, so it is not sent with a body that names two.
func hasStaleFamilyPolicy(p pair) bool {
	namesTwo := len(asList(p.sent["ipFamilies"])) > 1 || len(asList(p.sent["clusterIPs"])) > 1
	if namesTwo || p.sent["type"] == "ExternalName" {
		return false
	}
	wanted := familyPolicyOf(p.sent)
	sourceChanges := p.field("ipFamilyPolicy").has(ownApply) || familyPolicyOf(p.stored) != wanted
	return sourceChanges && p.stored["ipFamilyPolicy"] != wanted
}
