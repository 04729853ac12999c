package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// redactStored is redact for a write to an existing object. Admission sees all of a Secret, however little of it the caller has.
func (c *Client) redactStored(ctx context.Context, err error, k *kinds.Kind, opts WriteOptions, objects ...client.Object) error {
	if k.ID != kinds.Secret.ID || opts.Partial == nil || !errs.MayQuoteObject(err) {
		return redact(err, objects...)
	}
	whole, _ := c.GetLive(ctx, opts.Partial, kinds.Secret, client.ObjectKeyFromObject(objects[0])) // nil with an error
	if whole == nil {
		return errs.Redact(err, func(string) string { return "the server refused, in words that may quote the Secret" })
	}
	return redact(err, append(objects, whole)...)
}

// valuesOf also returns the earlier values in kubectl's last-applied annotation.
func valuesOf(secret *corev1.Secret) [][]byte {
	var applied corev1.Secret
	_ = json.Unmarshal([]byte(secret.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) // most have none
	values := slices.AppendSeq(slices.Collect(maps.Values(secret.Data)), maps.Values(applied.Data))
	for _, text := range applied.StringData {
		values = append(values, []byte(text))
	}
	return values
}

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
			for _, value := range valuesOf(secret) {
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
