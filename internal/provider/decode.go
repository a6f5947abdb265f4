package provider

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// Decode undoes a Content-Encoding: gzip, deflate, br or zstd. It fails if the
// result would exceed limit bytes. A body with no encoding is returned as it is.
func Decode(contentEncoding string, body []byte, limit int) ([]byte, error) {
	if isPlain(contentEncoding) {
		return body, nil
	}
	var out bytes.Buffer
	if err := decodeTo(&out, contentEncoding, body, limit); err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return out.Bytes(), nil
}

func isPlain(encoding string) bool { return encoding == "" || strings.EqualFold(encoding, "identity") }

// Most replies are gzip, and a reader's tables are far larger than a reply.
var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

func decodeTo(w io.Writer, encoding string, body []byte, limit int) error {
	var r io.Reader = bytes.NewReader(body)
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		z := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(z)
		if err := z.Reset(r); err != nil {
			return err
		}
		r = z
	case "deflate":
		z, err := zlib.NewReader(r)
		if err != nil {
			return err
		}
		r = z
	case "br":
		r = brotli.NewReader(r)
	case "zstd":
		const window = 8 << 20 // the most that HTTP allows
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
		if err != nil {
			return err
		}
		defer z.Close()
		r = z
	default:
		return fmt.Errorf("unknown Content-Encoding %.40q", encoding)
	}
	if _, err := io.Copy(w, io.LimitReader(r, int64(limit))); err != nil {
		return err
	}
	switch _, err := io.ReadFull(r, make([]byte, 1)); err {
	case io.EOF:
		return nil
	case nil:
		return fmt.Errorf("it holds more than %d bytes", limit)
	default:
		return err
	}
}
