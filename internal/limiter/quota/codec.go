package quota

import (
	"encoding/binary"
	"slices"
)

// A codec either writes or reads the fields of a value, so that each layout is
// stated once. The bytes are those of protocol buffers, with every number a
// sint64; the library for them would be package sluice's only dependency.
//
// Fields must be visited in rising order of their numbers. A zero is not
// written, and a reader leaves a field that is absent as it finds it.
type codec struct {
	buf     []byte
	reading bool
	damaged bool
}

// The low three bits of a field's tag say how to find its end.
const (
	typeBits   = 3
	numberType = 0
	bytesType  = 2
)

func tag(field, fieldType uint64) uint64 { return field<<typeBits | fieldType }

// seek skips the fields below a tag's, and reports whether it then stands at the tag's value.
func (c *codec) seek(want uint64) bool {
	for len(c.buf) > 0 {
		found, size := binary.Uvarint(c.buf)
		if size <= 0 {
			c.fail()
			break
		}
		if found > want {
			break
		}
		c.buf = c.buf[size:]
		switch {
		case found == want:
			return true
		case found&(1<<typeBits-1) == numberType:
			c.readNumber()
		case found&(1<<typeBits-1) == bytesType:
			c.readBytes()
		default:
			c.fail()
		}
	}
	return false
}

func (c *codec) fail() { c.buf, c.damaged = nil, true }

// require marks what is being read as damaged unless a condition holds.
func (c *codec) require(condition bool) {
	if c.reading && !condition {
		c.fail()
	}
}

func (c *codec) readNumber() int64 {
	n, size := binary.Varint(c.buf)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.buf = c.buf[size:]
	return n
}

func (c *codec) readBytes() []byte {
	length, size := binary.Uvarint(c.buf)
	if size <= 0 || length > uint64(len(c.buf)-size) {
		c.fail()
		return nil
	}
	content := c.buf[size:][:length]
	c.buf = c.buf[size+len(content):]
	return content
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint64
}

func number[T integer](c *codec, field uint64, v *T) {
	if !c.reading && *v != 0 {
		c.buf = binary.AppendUvarint(c.buf, tag(field, numberType))
		c.buf = binary.AppendVarint(c.buf, int64(*v))
	}
	if c.reading && c.seek(tag(field, numberType)) {
		*v = T(c.readNumber())
	}
}

// bounded codes a number from zero to most.
func bounded[T integer](c *codec, field uint64, v *T, most T) {
	number(c, field, v)
	c.require(*v >= 0 && *v <= most)
}

func (c *codec) flag(field uint64, v *bool) {
	n := 0
	if *v {
		n = 1
	}
	number(c, field, &n)
	if c.reading {
		*v = n != 0
	}
}

func (c *codec) text(field uint64, v *string) {
	if !c.reading && *v != "" {
		c.buf = binary.AppendUvarint(c.buf, tag(field, bytesType))
		c.buf = binary.AppendUvarint(c.buf, uint64(len(*v)))
		c.buf = append(c.buf, *v...)
	}
	if c.reading && c.seek(tag(field, bytesType)) {
		*v = string(c.readBytes())
	}
}

// message codes a nested value, whose fields the function visits. It reports whether there was one.
func (c *codec) message(field uint64, fields func()) bool {
	if !c.reading {
		c.writeMessage(field, fields)
		return true
	}
	if !c.seek(tag(field, bytesType)) {
		return false
	}
	content := c.readBytes()
	rest := c.buf
	c.buf = content
	fields()
	c.buf = rest
	return !c.damaged
}

func (c *codec) writeMessage(field uint64, fields func()) {
	c.buf = binary.AppendUvarint(c.buf, tag(field, bytesType))
	start := len(c.buf)
	fields()
	var room [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(room[:0], uint64(len(c.buf)-start))
	c.buf = slices.Insert(c.buf, start, length...)
}

// list codes a repeated message.
func list[T any](c *codec, field uint64, items *[]T, fields func(*codec, *T)) {
	if !c.reading {
		for i := range *items {
			c.writeMessage(field, func() { fields(c, &(*items)[i]) })
		}
		return
	}
	readItem := func() {
		var zero T
		*items = append(*items, zero)
		fields(c, &(*items)[len(*items)-1])
	}
	for more := true; more; {
		more = c.message(field, readItem)
	}
}

// table codes a map as a repeated message.
func table[K comparable, V any](c *codec, field uint64, items map[K]*V, fields func(*codec, *K, *V)) {
	var key, zero K
	if !c.reading {
		for k, value := range items {
			key = k
			c.writeMessage(field, func() { fields(c, &key, value) })
		}
		return
	}
	readItem := func() {
		key = zero
		value := new(V)
		fields(c, &key, value)
		items[key] = value
	}
	for more := true; more; {
		more = c.message(field, readItem)
	}
}
