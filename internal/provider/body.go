package provider

import "bytes"

// A Body is a request's body that is in memory and will not change, so it can
// be inspected and sent again without a copy.
type Body struct {
	bytes.Reader
	data []byte
}

// NewBody returns a body that reads data.
func NewBody(data []byte) *Body { return &Body{*bytes.NewReader(data), data} }

// Bytes returns the whole body, however much was read.
func (b *Body) Bytes() []byte { return b.data }

// Close does nothing.
func (*Body) Close() error { return nil }
