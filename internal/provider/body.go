package provider

import (
	"bytes"
	"io"
)

// A Body is the body of a request or a reply that is in memory and will not
// change, so it can be inspected and sent again without a copy.
type Body struct {
	bytes.Reader
	data []byte
}

// NewBody returns a body that reads data.
func NewBody(data []byte) *Body { return &Body{*bytes.NewReader(data), data} }

// Close does nothing.
func (*Body) Close() error { return nil }

// ReadBody returns all of r, or just over limit bytes of it. Length is what its
// sender announced, or negative. If r is a [Body], the result is not a copy.
func ReadBody(r io.Reader, length int64, limit int) ([]byte, error) {
	if held, ok := r.(*Body); ok {
		return held.data[len(held.data)-held.Len():], nil
	}
	// The length is only a hint: a peer must send the bytes to make us hold them.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), 4<<20)+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(r, int64(limit)+1))
	return buf.Bytes(), err
}
