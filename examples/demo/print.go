package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

func (s *stage) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format+"\n", args...)
}

// report prints the story's results, each with the requests that it cost.
func (s *stage) report(results ...ensure.Result) {
	rest := s.requests.Take()
	for _, result := range results {
		var own requestlog.Requests
		own, rest = split(rest, result)
		s.print(result, own)
		if result.Err == nil {
			s.touched[objectID{storyKind(result.Kind), result.Key}] = true
		}
	}
	if len(rest) > 0 {
		s.say("  and: %s", rest)
	}
}

func (s *stage) print(result ensure.Result, sent requestlog.Requests) {
	var diff []ensure.Change
	if result.DryRun {
		diff, result.Changes = result.Changes, nil // the one-line form cuts a long list short
	}
	s.say("  %s  [%s]", result, cost(sent))
	for _, change := range diff {
		s.say("      %s", change)
	}
}

func split(requests requestlog.Requests, result ensure.Result) (own, rest requestlog.Requests) {
	for _, r := range requests {
		if r.Resource == storyKind(result.Kind).resource && r.Namespace == result.Key.Namespace && r.Name == result.Key.Name {
			own = append(own, r)
		} else {
			rest = append(rest, r)
		}
	}
	return own, rest
}

func cost(requests requestlog.Requests) string {
	if len(requests) == 0 {
		return "no request"
	}
	verbs := requests.Verbs()
	for i, r := range requests {
		if r.Status >= http.StatusBadRequest {
			verbs[i] = fmt.Sprintf("%s %d", r.Verb, r.Status)
		}
	}
	return count(len(requests), "request") + ": " + strings.Join(verbs, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
