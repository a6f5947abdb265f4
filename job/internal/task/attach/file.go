package attach

import (
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A File is an attachment as a row gives it.
type File struct {
	// Path may be empty if there is Content.
	Path string
	// Content is nil unless the row holds the file itself.
	Content []byte
}

// Name is what the file is called in a request and in messages.
func (f File) Name() string {
	if f.Path == "" {
		return "attachment"
	}
	return filepath.Base(f.Path)
}

// Parse returns the files in a value. That is a path, bytes, a struct with the members bytes and path as Hugging
// Face stores a picture, or a list of any of those. A blank value has none.
func Parse(value string) []File {
	parsed := gjson.Parse(value)
	if parsed.Type != gjson.JSON || !table.ValidJSON(value) {
		return parseText(value)
	}
	var files []File
	for _, item := range parsed.Array() { // An object is its own only item.
		content, path := item.Get("bytes").Str, item.Get("path").Str
		switch {
		case item.Type != gjson.JSON:
			files = append(files, parseText(item.String())...)
		case content != "":
			files = append(files, File{Path: path, Content: bytesOf(content)})
		case item.Get("bytes").Exists() || path != "":
			files = append(files, parseText(path)...)
		default:
			files = append(files, File{Path: item.Raw}) // It fails its row, as a file that is not there.
		}
	}
	return files
}

func parseText(value string) []File {
	path := strings.TrimSpace(value)
	switch {
	case path == "":
		return nil
	case table.IsHex(value) || strings.HasPrefix(value, "%PDF-"): // A PDF may be all text.
		return []File{{Content: bytesOf(value)}}
	}
	return []File{{Path: value}}
}

func bytesOf(value string) []byte {
	if table.IsHex(value) {
		return table.Cell{Kind: table.Binary, Value: value}.Bytes()
	}
	return []byte(value)
}
