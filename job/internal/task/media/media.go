// Package media finds the type and the size of an image or a PDF, which decide what it costs to send.
// It is apart from package provider so that programs which only limit calls do not link a PDF reader.
package media

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"github.com/gabriel-vasile/mimetype"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu/model"
	"golang.org/x/image/webp"

	"github.com/sluice/sluice/internal/provider"
)

// An imageFormat reads the header of a file, and checks that a file with a good header is whole.
type imageFormat struct {
	readHeader func(io.Reader) (image.Config, error)
	check      func([]byte) error
}

var imageFormats = map[string]imageFormat{
	provider.MIMEPNG:  {png.DecodeConfig, checkPNG},
	provider.MIMEJPEG: {jpeg.DecodeConfig, checkJPEG},
	provider.MIMEWebP: {webp.DecodeConfig, checkWebP},
	provider.MIMEGIF:  {gif.DecodeConfig, checkGIF},
}

// Read describes a file by its content, whatever its name suggests. It returns a [*provider.MediumError] for a
// file that is damaged, or of a type that providers do not take.
func Read(name string, data []byte) (provider.Medium, error) {
	m := provider.Medium{Name: name}
	m.MIME, m.Data = detect(data)
	data = m.Data
	unfit := func(format string, args ...any) error {
		return &provider.MediumError{Name: name, Cause: provider.CauseBadRequest, Problem: fmt.Sprintf(format, args...)}
	}
	var err error
	format, isImage := imageFormats[m.MIME]
	switch {
	case len(data) == 0:
		return m, unfit("is empty")
	case m.MIME == provider.MIMEPDF:
		m.Pages, err = countPages(data)
	case isImage:
		var config image.Config
		config, err = format.readHeader(bytes.NewReader(data))
		m.Width, m.Height = config.Width, config.Height
		if err == nil {
			err = format.check(data)
		}
	default:
		return m, unfit("is not a PNG, JPEG, WebP, GIF or PDF file (its content looks like %s)", m.MIME)
	}
	if err != nil {
		return m, unfit("cannot be read as %s: %v", m.MIME, err)
	}
	return m, nil
}

// pdfStartBytes is how far into a file readers look for the start of a PDF.
const pdfStartBytes = 1024

// detect returns the type of a file, and the file without any stray bytes before the start of a PDF.
func detect(data []byte) (mime string, content []byte) {
	kind := mimetype.Detect(data)
	for k := kind; k != nil; k = k.Parent() { // An animated PNG is a kind of PNG.
		if _, isImage := imageFormats[k.String()]; isImage {
			return k.String(), data
		}
	}
	if start := bytes.Index(data[:min(len(data), pdfStartBytes)], []byte("%PDF-")); start >= 0 {
		return provider.MIMEPDF, data[start:]
	}
	mime, _, _ = strings.Cut(kind.String(), ";")
	return mime, data
}

// countPages does not validate the document, since many that break the standard are read well enough.
func countPages(data []byte) (pages int, err error) {
	// The reader panics on some damaged files, and such a file must fail only its own row.
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("%v", problem)
		}
	}()
	document, err := pdfcpu.Read(context.Background(), bytes.NewReader(data), model.NewStatelessConfiguration())
	if err != nil {
		return 0, err
	}
	if err := document.EnsurePageCount(); err != nil {
		return 0, err
	}
	if document.PageCount < 1 || document.PageCount > len(data) {
		return 0, errors.New("its number of pages is impossible")
	}
	return document.PageCount, nil
}
