package remote

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/batchapi"
	"github.com/sluice/sluice/job/internal/buy"
	"github.com/sluice/sluice/job/internal/data/tempfile"
)

// maxValidating bounds the batches that may yet be turned away, and so the uploads that a full queue wastes.
const maxValidating = 4

// A draft holds the requests of a batch in a temporary file, so that they can be sent again and take no memory.
type draft struct {
	file *tempfile.File
	// worst is the most that its requests can cost.
	worst float64
	// uploadFailed is set once an upload has had no good reply.
	uploadFailed bool
	// pending is set while the provider takes in its file.
	pending bool
}

func (b *tracked) closeDraft() {
	if b.draft != nil {
		b.draft.file.Close()
		b.draft = nil
	}
}

func (r *runner) closeDrafts() {
	for _, b := range r.batches {
		b.closeDraft()
	}
}

// submit forms a batch and puts it on record, if there are rows to ask and room for them. It reports whether that,
// or the end of the trial, has left more to do at once.
func (r *runner) submit(ctx context.Context) (more bool, err error) {
	if r.Cancel {
		return false, nil
	}
	ready, err := r.Run.Ready()
	if err != nil {
		return false, err
	}
	nothingOut := len(ready) == 0 && len(r.batches) == 0
	if !r.trialUntil.IsZero() && (nothingOut || r.Executor.Proven() || time.Now().After(r.trialUntil)) {
		r.trialUntil = time.Time{}
		r.Run.EndSample()
		return true, nil
	}
	if len(ready) == 0 {
		return false, nil
	}
	r.stop(r.Executor.Err())
	room := r.roomForBatch()
	if room == 0 {
		return false, nil
	}

	file, err := tempfile.New()
	if err != nil {
		return false, err
	}
	b := &tracked{draft: &draft{file: file}, record: record{
		Label: "sluice-" + strings.ToLower(rand.Text()[:16]), Formed: time.Now(),
		MayHaveOrphans: r.Client.UsesFiles(),
	}}
	if err := r.fill(ctx, b, room); err != nil || b.Requests == 0 {
		b.closeDraft()
		return err == nil, err
	}
	if err := r.checkWorthSending(b); err != nil {
		b.closeDraft()
		return false, err
	}
	r.batches = append(r.batches, b)
	stored, err := r.Run.Record(b.encode())
	b.id = stored.ID
	return true, err
}

// roomForBatch returns the most tokens for a new batch, or 0 if none may be formed now.
func (r *runner) roomForBatch() int {
	anyOut := len(r.batches) > 0
	r.heldBack = r.heldBack && anyOut
	unconfirmed := slices.DeleteFunc(slices.Clone(r.batches), func(b *tracked) bool { return b.running() || b.Collected })
	sending := slices.ContainsFunc(unconfirmed, func(b *tracked) bool { return b.draft != nil })
	switch {
	case r.heldBack, r.stopped != nil, r.overBudget != nil, sending, len(unconfirmed) >= maxValidating:
		return 0
	case r.tinyBatches >= maxTinyBatches && anyOut:
		return 0 // Those that are out may leave enough of the budget for a larger one.
	}
	return r.queue.room(r.batches)
}

// fill writes calls into a draft until it is full. It takes at least one, whatever its tokens.
func (r *runner) fill(ctx context.Context, b *tracked, tokens int) error {
	out := bufio.NewWriter(b.draft.file)
	var line []byte
	model := ""
	for {
		ready, err := r.Run.Ready()
		if err != nil {
			return err
		}
		if err := r.interrupted(ctx); err != nil {
			return err
		}
		if len(ready) == 0 {
			break
		}
		call, endpoint, err := r.encode(ready, b.Requests)
		if err != nil {
			return err
		}
		if call.Items == 0 {
			r.heldBack = true
			break
		}
		if call.Rejected != nil {
			if err := r.Run.Reject(call.Rejected); err != nil {
				return err
			}
			continue
		}
		if b.Requests == 0 {
			b.Endpoint, model = endpoint, call.Model
		}
		// A batch has one endpoint and one model, and ready-made requests may have several.
		if endpoint != b.Endpoint || call.Model != model {
			r.Run.Skip(call.Items)
			continue
		}
		line = r.Client.AppendRequest(line[:0], b.Requests == 0, b.requestID(b.Requests), endpoint, call.Body)
		size := b.Bytes + int64(len(line))
		if b.Requests > 0 && (b.Rows+call.Items > r.queue.items || size > r.queue.bytes || b.Tokens+call.Tokens > tokens) {
			break
		}
		r.overBudget = r.Run.Add(call.Items, call.Memo, call.Worst)
		if r.overBudget != nil {
			r.Executor.SaveOnCaps(r.Run.Progress().Left)
			break
		}
		_, _ = out.Write(line) // Flush reports any error.
		b.Bytes = size
		b.draft.worst += call.Worst
		b.Requests++
		b.Rows += call.Items
		b.Tokens += call.Tokens
	}
	if err := out.Flush(); err != nil {
		return fmt.Errorf("cannot write a batch to the folder for temporary files: %w", err)
	}
	return nil
}

// encode makes the next call, and returns the endpoint of the batch that it can go into.
func (r *runner) encode(ready []*engine.Item, drafted int) (call buy.BatchCall, endpoint string, err error) {
	call, err = r.Executor.Encode(ready, r.Run.BudgetLeft(), drafted+len(r.batches))
	if err != nil || call.Rejected != nil || call.Items == 0 {
		return call, "", err
	}
	endpoint, err = r.Client.Endpoint(call.URL)
	if err != nil {
		call.Rejected = r.Executor.Fail(ready[:call.Items], provider.CauseBadRequest, err.Error())
	}
	return call, endpoint, nil
}

// establish deals with a batch that is not known to exist: it finds it, makes it, or gives its rows back.
func (r *runner) establish(ctx context.Context, b *tracked) error {
	if !b.Creating.IsZero() {
		if err := r.find(ctx, b); err != nil || !b.Creating.IsZero() || b.RemoteID != "" {
			return err
		}
	}
	if b.draft == nil || r.Cancel || r.stopped != nil {
		return r.release(b, 0)
	}
	err := r.create(ctx, b)
	failed, byProvider := errors.AsType[*callError](err)
	if !byProvider {
		return err
	}
	switch batchapi.KindOf(failed.err) {
	case batchapi.Temporary, batchapi.Busy:
		return err
	default:
		refusal, _ := errors.AsType[*batchapi.Error](failed.err)
		return r.turnedAway(b, refusal)
	}
}

// create uploads a draft and makes its batch.
func (r *runner) create(ctx context.Context, b *tracked) error {
	d := &batchapi.Draft{Label: b.Label, Endpoint: b.Endpoint, Requests: io.NewSectionReader(b.draft.file, 0, b.Bytes)}
	if ready, err := r.upload(ctx, b, d); err != nil || !ready {
		return err
	}
	d.File, b.Creating, b.Account = b.File, time.Now(), r.Client.Account()
	if err := r.save(b); err != nil {
		return err
	}
	made, err := r.Client.Create(ctx, d)
	if err == nil {
		return r.adopt(b, made)
	}
	if batchapi.KindOf(err) != batchapi.Temporary {
		b.Creating = time.Time{}
		if err := r.save(b); err != nil {
			return err
		}
	}
	return &callError{err}
}

// upload sends a draft's file if it needs one, and reports whether a batch can be made now.
func (r *runner) upload(ctx context.Context, b *tracked, d *batchapi.Draft) (ready bool, err error) {
	switch {
	case !r.Client.UsesFiles():
	case b.File == "":
		if b.File, b.draft.pending, err = r.Client.Upload(ctx, d); err != nil {
			b.draft.uploadFailed = true
			return false, &callError{err}
		}
		b.MayHaveOrphans = b.draft.uploadFailed
	case b.draft.pending:
		pending, err := r.Client.Pending(ctx, b.File)
		if err != nil {
			return false, &callError{err}
		}
		b.draft.pending = pending && time.Since(b.Formed) < r.MaxWait // After that, the creation says what is wrong.
	}
	return !b.draft.pending, nil
}

// adopt notes that a batch exists.
func (r *runner) adopt(b *tracked, made batchapi.Batch) error {
	b.closeDraft()
	b.RemoteID, b.Creating, b.absentSince, b.interval = made.ID, time.Time{}, time.Time{}, 0
	r.note(b, made)
	if err := r.save(b); err != nil {
		return err
	}
	r.Logger.Info("submitted a batch", "id", b.RemoteID, "rows", b.Rows)
	return nil
}

// turnedAway deals with a batch that the provider refuses as a whole, which costs nothing.
func (r *runner) turnedAway(b *tracked, refusal *batchapi.Error) error {
	alone := b.Requests == 1
	neverFits := refusal.Kind == batchapi.TooLarge || refusal.QueueTokens > 0 && b.Tokens > refusal.QueueTokens
	var err error
	switch {
	case alone && neverFits:
		err = r.failCall(b, 0, provider.CauseTooLarge, refusal.Message)
	case refusal.Kind == batchapi.TooLarge:
		r.queue.tooLarge(b)
	case refusal.Kind == batchapi.QueueFull:
		r.queueFull(b, refusal)
	case refusal.Line > 1 && refusal.Cause == provider.CauseBadRequest:
		// A fault that all requests share is reported at the first line.
		err = r.failCall(b, refusal.Line-1, refusal.Cause, refusal.Message)
		r.countEmptyBatch(b)
	default:
		r.stop(r.refusal(refusal))
	}
	if err != nil {
		return err
	}
	return r.release(b, 0)
}

func (r *runner) queueFull(b *tracked, refusal *batchapi.Error) {
	message := r.Redact(refusal.Message)
	if !r.queue.warned {
		r.queue.warned = true
		r.Logger.Info("the provider's queue is full, so batches are submitted as room frees up", "message", message)
	}
	if r.queue.full(b, refusal.QueueTokens, slices.ContainsFunc(r.batches, (*tracked).running)) > r.MaxWait {
		const full = "the provider's queue has been full for longer than the longest wait allowed: "
		r.stop(&buy.WaitError{Message: full + message})
	}
}

func (r *runner) failCall(b *tracked, number int, cause, message string) error {
	calls, err := r.Run.Calls(b.id, []int{number})
	if err != nil || calls[number] == nil {
		return err
	}
	r.Run.Settle(calls[number], r.Executor.Fail(calls[number].Items, cause, message), engine.Receipt{})
	return r.Run.Save()
}
