package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheIntervalNarrowsAsRunsAreAdded(t *testing.T) {
	for runs, ranks := range map[int][2]float64{1: {1, 1}, 5: {1, 5}, 8: {2, 7}, 11: {3, 9}} {
		var s series
		for rank := runs; rank > 0; rank-- {
			s.add(float64(rank))
		}
		low, high := s.interval()
		NewWithT(t).Expect([2]float64{low, high}).To(Equal(ranks), "%d runs", runs)
	}
}

func TestPairsCancelADrift(t *testing.T) {
	var r report
	r.ratio("steady", series{1.1, 2.2, 4.4}, series{1, 2, 4}, atMost(1.15))
	r.ratio("noisy", series{1, 2.6, 4.4}, series{1, 2, 4}, atMost(1.15))
	NewWithT(t).Expect(r.lines).To(HaveExactElements(HaveSuffix("met"), HaveSuffix("undecided")))
}
