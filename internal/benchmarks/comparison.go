package main

import "fmt"

// setSize is the number of members of each kind.
const setSize = 100

// libraries are the peers that can keep a Set at rest. The others are compared with the first.
func libraries() []peer {
	return []peer{rbackitPeer(concurrency), rbackitPeer(1), wranglerPeer(), fluxPeer(), createOrUpdatePeer()}
}

func printPeerHeader(title string, peers []peer) {
	columns := []string{title}
	for _, p := range peers {
		columns = append(columns, p.name)
	}
	printHeader(columns...)
}

// printComparison prints a row of times, each also as a multiple of the first, and a row of requests. A peer without
// passes gets empty cells.
func printComparison(work string, byPeer []passes) {
	times, requests := []string{work}, []string{"… requests"}
	for i, ps := range byPeer {
		if len(ps) == 0 {
			times, requests = append(times, ""), append(requests, "")
			continue
		}
		p := ps.median()
		cell := duration(p.seconds)
		if i > 0 {
			cell += fmt.Sprintf(" (%s×)", rounded(p.seconds/byPeer[0].median().seconds))
		}
		times, requests = append(times, cell), append(requests, fmt.Sprintf("%.4g", p.requests))
	}
	printRow(times...)
	printRow(requests...)
}
