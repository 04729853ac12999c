package kube

import (
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// redact takes the values of any Secrets among objects out of err: admission policies and patch errors may quote them.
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
					spellings = append(spellings, text, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString(value))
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
	mask := strings.NewReplacer(pairs...).Replace

	status := errs.StatusOf(err)
	if status.Code == 0 {
		if masked := mask(err.Error()); masked != err.Error() {
			return errors.New(masked)
		}
		return err
	}
	status = *status.DeepCopy()
	status.Message = mask(status.Message)
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = mask(cause.Message)
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}
