package buy

import (
	"cmp"

	"github.com/sluice/sluice/internal/provider"
)

const (
	// maxFormChanges is more than it takes to try every form, and ends a search that goes in circles.
	maxFormChanges = 16
	// A form counts as ignored once so many of its answers are invalid, and more than are valid.
	ignoredAfter = 2
)

// adapt reports whether a rejected request would now be made in another form.
func (e *Executor) adapt(r *request, reply *provider.Reply, body []byte) bool {
	if r.codec == nil {
		return false
	}
	next, note, ok := r.codec.Adapt(r.sent, *reply, body, e.Structured != "")
	form := r.codecs.form
	if e.MaxTokens > 0 && !r.packed && (next.MaxCap != form.MaxCap || next.Context != form.Context) {
		ok = false // A cap that the user gave is sent as given.
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	switch {
	case !ok:
		return reply.Cause == provider.CauseBadRequest && e.simplify(r)
	case !weakens(form, next):
	case t.proven == form && t.answers > 0: // The form works, so this is about the row, whatever the message says.
		return false
	case r.codecs == t.codecs:
		t.rejected = cmp.Or(t.rejected, t.codecs)
	}
	return e.changeForm(r, next, note)
}

// weakens reports whether next gives up any of the way in which form asks for fields or sends the system prompt.
func weakens(form, next provider.Form) bool {
	return next.Structured != form.Structured || next.Schema != form.Schema || next.NoSystem != form.NoSystem
}

// A guess is a search for a plainer form, at a target that rejects requests without saying what it dislikes.
type guess struct {
	// from is the form to go back to if no plainer one works, and note what to tell the user if one does.
	from *codecs
	note string
	over bool
}

// simplify reports whether a request that was rejected for no known reason would now be made in a plainer form.
func (e *Executor) simplify(r *request) bool {
	t := r.target
	g := &t.guess
	if r.codecs != t.codecs {
		return true
	}
	if g.over {
		return false
	}
	g.from = cmp.Or(g.from, t.codecs)
	next, note, ok := r.codec.Simplify(e.Structured != "")
	if ok && e.changeForm(r, next, "") {
		g.note = note
		return true
	}
	t.codecs, g.over = g.from, true
	return false
}

// proveForm notes that a request has had a valid answer, which ends any guessing in favour of its form.
func (e *Executor) proveForm(r *request) {
	t := r.target
	if g := &t.guess; !g.over && g.from != nil {
		t.codecs = r.codecs
		if r.codecs != g.from {
			e.Logger.Info(t.Name + ": " + g.note)
		}
	}
	t.guess.over = true
	if t.rejected != nil && r.codecs == t.rejected { // It was one row that the server rejected, and not the form.
		t.codecs, t.rejected = t.rejected, nil
		e.Logger.Info(t.Name + ": the first form of request works after all, and is used again")
	}
	if r.codecs == t.codecs {
		t.valid++
		t.proven = t.codecs.form
	}
}

// noteInvalid notes an invalid answer, and reports whether the request would now describe its fields better.
func (e *Executor) noteInvalid(r *request) bool {
	if r.codec == nil || e.Task.Answers == nil && !r.packed {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := r.target
	if r.codecs != t.codecs {
		return true
	}
	t.invalid++
	if t.invalid < ignoredAfter || t.invalid <= t.valid {
		return false
	}
	next, note, ok := r.codec.Describe()
	return ok && e.changeForm(r, next, note)
}

// changeForm moves a target on from the form of a request, unless another call has done so.
func (e *Executor) changeForm(r *request, next provider.Form, note string) bool {
	t := r.target
	if r.codecs != t.codecs {
		return true
	}
	if t.changes >= maxFormChanges || next == t.codecs.form {
		return false
	}
	if e.MaxTokens > 0 {
		next.Context = 0 // It would make the codec lower the cap.
	}
	codecs, err := e.newCodecs(t, next)
	if err != nil {
		return false
	}
	t.codecs, t.valid, t.invalid = codecs, 0, 0
	t.changes++
	if note != "" {
		e.Logger.Info(t.Name + ": " + note)
	}
	return true
}
