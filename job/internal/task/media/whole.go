package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// These checks follow a file's structure to its end. To decode the pixels would take far more time and memory,
// and would refuse kinds that providers take, such as animated WebP. Bytes after the end are allowed, since
// cameras put videos there.

var (
	errTruncated = errors.New("its end is missing")
	errChecksum  = errors.New("a part of it has a wrong checksum")
)

// checkPNG follows the chunks, each of which is a length, a type, its data and a checksum.
func checkPNG(data []byte) error {
	const signature, field = 8, 4
	for rest := data[signature:]; len(rest) >= 3*field; {
		length := binary.BigEndian.Uint32(rest)
		if uint64(length) > uint64(len(rest)-3*field) {
			break
		}
		end := 2*field + int(length)
		kind := string(rest[field : 2*field])
		// Viewers pass over damage to anything but the pixels.
		if kind == "IDAT" && crc32.ChecksumIEEE(rest[field:end]) != binary.BigEndian.Uint32(rest[end:]) {
			return errChecksum
		}
		if kind == "IEND" {
			return nil
		}
		rest = rest[end+field:]
	}
	return errTruncated
}

// checkJPEG looks for the marker of the end. It skips the segments, since one may hold a whole thumbnail.
func checkJPEG(data []byte) error {
	const marker, firstSegment, firstRestart, start, end = 0xff, 0xc0, 0xd0, 0xd8, 0xd9
	for rest := data; ; {
		_, rest, _ = bytes.Cut(rest, []byte{marker})
		for len(rest) > 0 && rest[0] == marker { // A marker may be padded with more of the same byte.
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0] == end {
			return nil
		}
		if len(rest) < 3 {
			return errTruncated
		}
		kind := rest[0]
		hasLength := kind >= firstSegment && (kind < firstRestart || kind > start)
		if hasLength {
			rest = skip(rest, 1+int(binary.BigEndian.Uint16(rest[1:])))
		}
	}
}

// checkWebP compares the length that the file states with the one that it has.
func checkWebP(data []byte) error {
	const lengthAt, header = 4, 8
	if uint64(binary.LittleEndian.Uint32(data[lengthAt:])) > uint64(len(data)-header) {
		return errTruncated
	}
	return nil
}

// checkGIF follows the blocks. Some programs write no trailer, so it is enough that the last frame is whole.
func checkGIF(data []byte) error {
	const extension, frame = 0x21, 0x2c
	const screenFlagsAt, frameFlagsAt = 10, 9
	// The flags say whether a table of colours follows, and how many of three bytes each it has.
	colours := func(flags byte) int { return int(flags>>7) * 3 << (flags&7 + 1) }

	err := errTruncated
	rest := skip(data, screenFlagsAt+3+colours(data[screenFlagsAt]))
	for len(rest) > 0 && (rest[0] == extension || rest[0] == frame) {
		header := 2
		if rest[0] == frame && len(rest) > frameFlagsAt {
			header = frameFlagsAt + 2 + colours(rest[frameFlagsAt])
			err = nil
		} else if rest[0] == frame {
			return errTruncated
		}
		rest = skip(rest, header)
		for len(rest) > 0 && rest[0] > 0 {
			rest = skip(rest, 1+int(rest[0]))
		}
		if len(rest) == 0 {
			return errTruncated
		}
		rest = rest[1:]
	}
	return err
}

func skip(data []byte, n int) []byte { return data[min(n, len(data)):] }
