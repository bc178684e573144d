package display

import (
	"fmt"
	"io"
	"time"
)

const (
	quietFor    = 500 * time.Millisecond
	redrawEvery = 100 * time.Millisecond
)

// Progress returns a counter that appears on a terminal once a command has
// been slow, and erases itself when the count is complete.
func Progress(out io.Writer, format string) func(done, total int) {
	if !IsTerminal(out) {
		return func(int, int) {}
	}
	next, drawn := time.Now().Add(quietFor), false
	return func(done, total int) {
		switch {
		case done == total && drawn:
			_, _ = io.WriteString(out, "\r\x1b[K")
			drawn = false
		case done < total && time.Now().After(next):
			_, _ = fmt.Fprintf(out, "\r\x1b[K"+format, done, total)
			next, drawn = time.Now().Add(redrawEvery), true
		}
	}
}
