package cluster

import (
	"context"
	"slices"
	"sync"
)

// Warnings collects the API server's warnings.
type Warnings struct {
	mu    sync.Mutex
	texts []string
}

// CaptureWarnings returns a context whose requests' warnings are collected. Other requests' warnings are dropped.
func CaptureWarnings(ctx context.Context) (context.Context, *Warnings) {
	w := &Warnings{}
	return context.WithValue(ctx, contextWarnings{}, w), w
}

// List returns the warnings so far.
func (w *Warnings) List() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}

type contextWarnings struct{}

func (contextWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if w, ok := ctx.Value(contextWarnings{}).(*Warnings); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.texts = append(w.texts, text)
	}
}
