package faults_test

import (
	"fmt"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// supervisor is an actor that runs one process at a time: a deployer, a steward or a launcher.
type supervisor struct {
	*actor
	replicas []*replica
	process  *process
	// recent describes the last events, for the report of a violation.
	recent []string
}

// replaceProcess stops the process, and starts one on a random replica. It returns that one's network and client, from which
// the caller makes its Ensurer.
func (s *supervisor) replaceProcess(counted string) (*rest.Config, client.Client) {
	if s.process != nil {
		s.process.stop()
	}
	s.process = &process{replica: s.replicas[s.random.IntN(len(s.replicas))], concurrency: randomConcurrency(s.random), counted: counted}
	config := rest.CopyConfig(s.process.replica.config)
	config.Wrap(s.process.transport)
	cached, err := s.cachedClient(config, s.process.replica.cache)
	s.report(err)
	return config, cached
}

func (s *supervisor) remember(format string, args ...any) {
	const remembered = 40
	s.recent = append(s.recent[max(0, len(s.recent)+1-remembered):], fmt.Sprintf(format, args...))
}

func (s *supervisor) withEvents(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n\tthe last events:\n\t%s", err, strings.Join(s.recent, "\n\t"))
}

func (s *supervisor) report(breach error) {
	if breach != nil {
		s.violate(s.withEvents(breach))
	}
}
