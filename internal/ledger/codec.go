package ledger

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
)

// version is the first byte of every record and snapshot.
const version = 1

var (
	// ErrNewer reports data that a later release wrote.
	ErrNewer = errors.New("the shared state was written by a newer Sluice; upgrade this one")
	// ErrDamaged reports data that cannot be decoded.
	ErrDamaged = errors.New("the shared state is damaged")
)

func payload(data []byte) ([]byte, error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return nil, ErrDamaged
	case data[0] > version:
		return nil, ErrNewer
	}
	return data[1:], nil
}

// Snapshot encodes the whole ledger.
func (l *Ledger) Snapshot() []byte {
	buf := bytes.NewBuffer([]byte{version})
	if err := gob.NewEncoder(buf).Encode(l); err != nil {
		panic(err) // the types are fixed, and a buffer takes any write
	}
	return buf.Bytes()
}

// Restore decodes a snapshot. An empty one is a new ledger.
func Restore(snapshot []byte) (*Ledger, error) {
	l := New()
	if len(snapshot) == 0 {
		return l, nil
	}
	data, err := payload(snapshot)
	if err != nil {
		return nil, err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(l); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return l, nil
}

// Encode appends the record to buf.
func (r *Record) Encode(buf []byte) []byte {
	c := codec{buf: append(buf, version)}
	c.record(r)
	return c.buf
}

// Decode replaces the record with the one in data.
func (r *Record) Decode(data []byte) error {
	data, err := payload(data)
	if err != nil {
		return err
	}
	c := codec{buf: data, decoding: true}
	if c.record(r); c.bad || len(c.buf) > 0 {
		return ErrDamaged
	}
	return nil
}

// A codec walks a record and either writes or reads each field, so that the
// layout is stated once. Records are too small and too many for gob.
type codec struct {
	buf           []byte
	decoding, bad bool
}

func (c *codec) record(r *Record) {
	number(c, &r.Member)
	number(c, &r.Seq)
	list(c, &r.Ops, (*codec).op)
}

func (c *codec) op(op *Op) {
	bounded(c, &op.Kind, kindCount-1)
	number(c, &op.Permit)
	switch op.Kind {
	case OpDeclare:
		list(c, &op.Limits, (*codec).limit)
	case OpAdmit, OpTry:
		c.call(&op.Call)
	case OpReport:
		bounded(c, &op.Feedback.Outcome, Rejected)
		number(c, &op.Feedback.RetryAfter)
		list(c, &op.Feedback.Readings, (*codec).reading)
	case OpMerge:
		c.text(&op.Snapshot)
	case OpEnd:
		bounded(c, &op.Ending, Cancel)
		c.amounts(&op.Usage.Input, &op.Usage.Output)
	}
}

func (c *codec) limit(l *Limit) {
	c.amounts(&l.N, &l.Per, &l.Burst, &l.Margin)
	bounded(c, &l.Unit, InFlight)
	c.flags(&l.PerUser)
	c.text(&l.Model)
	c.bad = c.bad || l.N == 0 || l.Per == 0 && l.Burst != 0
}

func (c *codec) call(call *Call) {
	c.amounts(&call.Input, &call.Output)
	c.text(&call.Model)
	c.text(&call.User)
	number(c, &call.Priority)
	bounded(c, &call.Charging.Basis, PromptOnly)
	c.flags(&call.Adaptive, &call.Charging.Kept, &call.Followed)
}

func (c *codec) reading(r *Reading) {
	number(c, &r.Unit)
	for _, n := range []*int64{&r.N, &r.Per, &r.Used, &r.Rounding, &r.Reset, &r.Wait, &r.Resolution} {
		number(c, n)
	}
	c.flags(&r.Assumed, &r.Refusing)
}

func (c *codec) amounts(fields ...*int64) {
	for _, n := range fields {
		bounded(c, n, 1<<55)
	}
}

func (c *codec) flags(fields ...*bool) {
	var bits uint8
	for i, set := range fields {
		if *set {
			bits |= 1 << i
		}
	}
	number(c, &bits)
	for i, set := range fields {
		if c.decoding {
			*set = bits&(1<<i) != 0
		}
	}
}

func (c *codec) text(s *string) {
	n := c.length(len(*s))
	if c.decoding {
		*s, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *s...)
	}
}

// length codes a count of things that take at least a byte each.
func (c *codec) length(n int) int {
	if number(c, &n); c.decoding && (n < 0 || n > len(c.buf)) {
		c.bad, n = true, 0
	}
	return n
}

func list[T any](c *codec, items *[]T, each func(*codec, *T)) {
	n := c.length(len(*items))
	if c.decoding {
		*items = append((*items)[:0], make([]T, n)...)
	}
	for i := range *items {
		each(c, &(*items)[i])
	}
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint64
}

func number[T integer](c *codec, v *T) {
	if !c.decoding {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
	} else if n, size := binary.Varint(c.buf); size > 0 {
		*v, c.buf = T(n), c.buf[size:]
	} else {
		c.bad = true
	}
}

func bounded[T integer](c *codec, v *T, most T) {
	number(c, v)
	c.bad = c.bad || *v < 0 || *v > most
}
