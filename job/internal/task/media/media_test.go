package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/provider"
)

// pdf returns a document of empty pages.
func pdf(pages int) []byte {
	objects := []string{"<</Type/Catalog/Pages 2 0 R>>", ""}
	var kids strings.Builder
	for i := range pages {
		objects = append(objects, "<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>")
		fmt.Fprintf(&kids, "%d 0 R ", i+3)
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Kids[%s]/Count %d>>", &kids, pages)

	body := "%PDF-1.4\n"
	var table strings.Builder
	fmt.Fprintf(&table, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		fmt.Fprintf(&table, "%010d 00000 n \n", len(body))
		body += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	const trailer = "%s%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
	return fmt.Appendf(nil, trailer, body, &table, len(objects)+1, len(body))
}

func samples(t testing.TB) map[string][]byte {
	picture := image.NewGray(image.Rect(0, 0, 3, 2))
	var asPNG, asJPEG, asGIF bytes.Buffer
	err := errors.Join(png.Encode(&asPNG, picture), jpeg.Encode(&asJPEG, picture, nil), gif.Encode(&asGIF, picture, nil))
	if err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{
		"image/png 3 2 0":       asPNG.Bytes(),
		"image/jpeg 3 2 0":      asJPEG.Bytes(),
		"image/gif 3 2 0":       asGIF.Bytes(),
		"image/webp 3 2 0":      []byte("RIFF\x12\x00\x00\x00WEBPVP8L\x05\x00\x00\x00\x2f\x02\x40\x00\x00\x00"),
		"application/pdf 0 0 7": pdf(7),
	}
}

func TestAFileIsKnownByItsContent(t *testing.T) {
	for want, data := range samples(t) {
		m, err := Read("misnamed.txt", data)
		if got := fmt.Sprint(m.MIME, " ", m.Width, m.Height, m.Pages); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestWhatViewersForgiveIsSent(t *testing.T) {
	photo := samples(t)["image/jpeg 3 2 0"]
	if _, err := Read("a", slices.Concat(photo[:len(photo)-1], []byte{0xff, 0xd9})); err != nil {
		t.Errorf("a JPEG whose end is padded: %v", err)
	}
	m, err := Read("a", slices.Concat([]byte("\xef\xbb\xbf\r\n"), pdf(2)))
	if err != nil || m.Pages != 2 || !bytes.Equal(m.Data, pdf(2)) {
		t.Errorf("a PDF with bytes before it has %d pages: %v", m.Pages, err)
	}
}

func TestAFileThatCannotBeSentIsNamed(t *testing.T) {
	const notTaken = "a.png is not a PNG, JPEG, WebP, GIF or PDF file (its content looks like "
	for data, want := range map[string]string{
		"":                        "a.png is empty",
		"<html>":                  notTaken + "text/html)",
		"II*\x00\x08\x00\x00\x00": notTaken + "image/tiff)",
		"\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic": notTaken + "image/heic)",
		"\x89PNG\r\n\x1a\n":   "a.png cannot be read as image/png",
		"%PDF-1.4\nand so on": "a.png cannot be read as application/pdf",
	} {
		_, err := Read("a.png", []byte(data))
		if _, typed := errors.AsType[*provider.MediumError](err); !typed || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, data := range samples(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Read("a", data)
		if err == nil && (m.MIME == provider.MIMEPDF) != (m.Pages > 0) {
			t.Errorf("got %s with %d pages", m.MIME, m.Pages)
		}
	})
}

func TestAPictureThatIsCutShortAnywhereIsRefused(t *testing.T) {
	for kind, data := range samples(t) {
		if !strings.HasPrefix(kind, "image/") {
			continue
		}
		needed := len(data)
		if strings.HasPrefix(kind, provider.MIMEGIF) {
			needed-- // Its trailer is optional.
		}
		for n := range needed {
			if _, err := Read("a", data[:n]); err == nil {
				t.Errorf("%s: %d of %d bytes pass", kind, n, len(data))
			}
		}
		if _, err := Read("a", slices.Concat(data, []byte("a video \xff\xda"))); err != nil {
			t.Errorf("%s with bytes after its end: %v", kind, err)
		}
	}
}

func TestDamageInsideAPictureIsFound(t *testing.T) {
	all := samples(t)
	flipped := all["image/png 3 2 0"]
	flipped[bytes.Index(flipped, []byte("IDAT"))+6] ^= 1
	if _, err := Read("a", flipped); err == nil {
		t.Error("a PNG with a changed bit passes")
	}

	photo := all["image/jpeg 3 2 0"]
	segment := binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(len(photo)+2))
	withThumbnail := slices.Concat(photo[:2], segment, photo, photo[2:])
	if _, err := Read("a", withThumbnail); err != nil {
		t.Errorf("a JPEG with a thumbnail: %v", err)
	}
	if _, err := Read("a", withThumbnail[:len(withThumbnail)-3]); err == nil {
		t.Error("the end of a thumbnail passes for the end of its JPEG")
	}
}
