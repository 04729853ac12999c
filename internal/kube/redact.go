package kube

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// redact takes the values of any Secrets among objects out of err: admission policies and patch errors may quote them.
// The error keeps its class.
func redact(err error, objects ...client.Object) error {
	// Masking shorter values would garble the message, and give them away by what is missing.
	const shortest = 4
	if err == nil {
		return nil
	}
	var spellings []string
	for _, obj := range objects {
		if secret, ok := obj.(*corev1.Secret); ok {
			for _, value := range secret.Data {
				if text := strings.TrimSpace(string(value)); len(text) >= shortest {
					quoted := strconv.Quote(text)
					inJSON, _ := json.Marshal(text) // a string cannot fail
					spellings = append(spellings, text, quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]), base64.StdEncoding.EncodeToString(value))
				}
			}
		}
	}
	if len(spellings) == 0 {
		return err
	}
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) }) // one may begin another
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, "[redacted]")
	}
	return errs.Redact(err, strings.NewReplacer(pairs...).Replace)
}
