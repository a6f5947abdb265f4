package source

import (
	"slices"

	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
)

const attachIt = "to send such files to a model, give their folder as the input and use {option}"

var saveAsTable = "save it as " + formats.InputTitles()

// kinds has the files that people bring in place of a table, by extension.
var kinds = []struct {
	extensions []string
	name       string
	remedy     string
}{
	{[]string{".pdf"}, "a PDF", attachIt},
	{[]string{".png", ".jpg", ".gif", ".webp", ".heic", ".tiff", ".bmp", ".avif"}, "an image", attachIt},
	{[]string{".xls"}, "an old .xls workbook, or one with a password", "save it as .xlsx without a password"},
	{[]string{".ods", ".numbers", ".xlsb"}, "a spreadsheet in another format", "save it as .xlsx or CSV"},
	{[]string{".doc", ".docx", ".odt", ".rtf"}, "a word processor's document", saveAsTable},
	{[]string{".ppt", ".pptx", ".odp"}, "a presentation", saveAsTable},
	{[]string{".zip", ".7z", ".rar", ".tar"}, "an archive", "unpack it, and give the file or folder that it holds"},
	{[]string{".gz", ".bz2", ".xz", ".zst", ".lz"}, "a compressed file", "unpack it, or compress it once with gzip"},
	{[]string{".sqlite"}, "a SQLite database", "give its path, and do not compress it"},
	{[]string{".html"}, "an HTML page", saveAsTable},
	{[]string{".xml"}, "an XML document", saveAsTable},
	{[]string{".feather", ".arrow"}, "an Arrow file", saveAsTable},
	{[]string{".pkl", ".pickle"}, "a Python pickle", saveAsTable},
}

// unsupported reports a file of a kind that is not read, by its usual extension.
func unsupported(extension string) error {
	name, remedy := "a binary file", saveAsTable
	for _, kind := range kinds {
		if slices.Contains(kind.extensions, extension) {
			name, remedy = kind.name, kind.remedy
		}
	}
	err := table.Fault(table.ErrKind, 0, remedy, "this is %s (%.20q), which is not read as rows", name, extension)
	if remedy == attachIt {
		err.Option = "attach"
	}
	return err
}
