package main

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

func newLogger(verbose bool) *slog.Logger {
	if verbose {
		return slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return slog.New(noteHandler{})
}

// A noteHandler makes log records look like the other messages.
type noteHandler struct {
	attrs []slog.Attr
}

func (noteHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h noteHandler) WithGroup(string) slog.Handler { return h }

func (h noteHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return noteHandler{slices.Concat(h.attrs, attrs)}
}

func (h noteHandler) Handle(_ context.Context, r slog.Record) error {
	r = r.Clone()
	r.Message = stderr.spell(r.Message)
	r.AddAttrs(h.attrs...)
	var details []string
	for a := range r.Attrs {
		if value := a.Value.Resolve().String(); value != "" {
			details = append(details, strings.ReplaceAll(a.Key, "_", " ")+": "+strings.Join(strings.Fields(value), " "))
		}
	}
	if len(details) > 0 {
		r.Message += " (" + strings.Join(details, ", ") + ")"
	}
	notef("%s", r.Message)
	return nil
}
