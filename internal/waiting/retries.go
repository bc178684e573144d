package waiting

import "time"

// clockSlack is how far two replicas' clocks may differ without costing a client a retry.
const clockSlack = 2 * time.Second

// retryTimes lists when a client is told to come back, counted from the start of the wait. The last is the timeout.
//
// No replica knows how often a client has tried, so each answer sends it to the next of these times. There are nine,
// which leaves one of the ten retries for a 429 of the API server's own. Most waits are short, so the early times are close.
func retryTimes(timeout time.Duration) []time.Duration {
	times := []time.Duration{LongestHold / 4, LongestHold, 2 * LongestHold, 3 * LongestHold, 4 * LongestHold, 5 * LongestHold}
	// The other three follow a hold each, and a growing share of the time for which no request can be held.
	unheld := max(timeout-8*LongestHold, 0)
	for i, percent := range []time.Duration{25, 60} {
		times = append(times, time.Duration(6+i)*LongestHold+unheld/100*percent)
	}
	return append(times, timeout)
}

// retryAfter says when the attempt that arrived at that time is to be made again. It is zero if the wait has timed out.
func retryAfter(since, deadline, arrived, now time.Time) time.Duration {
	if !now.Before(deadline) {
		return 0
	}
	for _, offset := range retryTimes(deadline.Sub(since)) {
		next := earliest(since.Add(offset), deadline)
		if next.After(arrived.Add(clockSlack)) {
			return max(next.Sub(now), 0).Truncate(time.Second) + time.Second
		}
	}
	return 0
}
