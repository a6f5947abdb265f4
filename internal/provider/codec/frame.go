package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// A frame is a request body with two gaps, so that a row's request needs no more than a few appends. The
// content goes after before, and the cap after between. If after is nil there is no gap for a cap.
type frame struct{ before, between, after []byte }

type frameKey struct{ cache, capped bool }

func (c *Codec) makeFrames() error {
	c.frames = map[frameKey]frame{}
	for _, key := range []frameKey{{false, false}, {false, true}, {true, false}, {true, true}} {
		f, err := c.makeFrame(key)
		if err != nil {
			return err
		}
		c.frames[key] = f
	}
	return nil
}

func (c *Codec) makeFrame(key frameKey) (frame, error) {
	var d draft
	contentAt, capAt := c.format.draft(c, &d, key.cache)
	capped := key.capped && capAt != ""
	if capped {
		d.set(capAt, 0)
	}
	var compact bytes.Buffer
	if err := cmp.Or(d.err, json.Compact(&compact, d.body)); err != nil {
		return frame{}, err
	}
	body := compact.Bytes()
	content := gjson.GetBytes(body, contentAt)
	contentEnd := content.Index + len(content.Raw)
	if !capped {
		return frame{before: body[:content.Index], between: body[contentEnd:]}, nil
	}
	limit := gjson.GetBytes(body, capAt)
	if limit.Index < contentEnd {
		return frame{}, errors.New("the extra request fields leave no place for the output cap")
	}
	return frame{body[:content.Index], body[contentEnd:limit.Index], body[limit.Index+len(limit.Raw):]}, nil
}

// A draft is a request body under construction. It remembers its first error.
type draft struct {
	body []byte
	err  error
}

// set stores value, which is a string, a number, a bool or raw JSON. A nil value removes the field.
func (d *draft) set(path string, value any) {
	if d.err != nil {
		return
	}
	switch v := value.(type) {
	case nil:
		d.body, d.err = sjson.DeleteBytes(d.body, path)
	case json.RawMessage:
		d.body, d.err = sjson.SetRawBytes(d.body, path, bytes.TrimSpace(v))
	case string:
		d.body, d.err = sjson.SetRawBytes(d.body, path, appendString(nil, v))
	default:
		d.body, d.err = sjson.SetBytes(d.body, path, v)
	}
}

// merge applies the members of an object below prefix, in order of name so
// that the order in which they were given does not change the body.
func (d *draft) merge(prefix string, object []byte) {
	members := gjson.ParseBytes(object).Map()
	for _, name := range slices.Sorted(maps.Keys(members)) {
		path, value := prefix+gjson.Escape(name), members[name]
		switch {
		case value.Type == gjson.Null:
			d.set(path, nil)
		case value.IsObject() && gjson.GetBytes(d.body, path).IsObject():
			d.merge(path+".", []byte(value.Raw))
		default:
			d.set(path, json.RawMessage(value.Raw))
		}
	}
}

// appendString appends the texts, joined, as one JSON string.
func appendString(body []byte, texts ...string) []byte {
	body = append(body, '"')
	for _, text := range texts {
		start := len(body)
		body = gjson.AppendJSONString(body, text)
		body = append(body[:start], body[start+1:len(body)-1]...)
	}
	return append(body, '"')
}
