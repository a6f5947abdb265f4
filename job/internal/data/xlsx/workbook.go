// Package xlsx reads and writes workbooks, row by row.
//
// It handles the XML itself. The row iterator of excelize tells neither a
// cell's type nor its number format, and ends without an error in a damaged
// sheet, while the calls that do tell them hold the whole sheet in memory. Its
// writer replaces control characters, and builds the finished file in memory.
package xlsx

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"
)

const (
	// MaxUnzipped is the size of the largest workbook that is read.
	MaxUnzipped = 4 << 30
	// maxTexts bounds the index of shared strings, which takes 4 bytes for each.
	maxTexts = 32 << 20
)

// Open opens the sheet that opts name, or else the only visible one that
// has the needed columns, and finds its header.
func Open(file table.File, opts table.Options) (table.Reader, error) {
	whole, size, err := file.Whole()
	if err != nil {
		return nil, err
	}
	book, err := openWorkbook(whole, size)
	if err != nil {
		return nil, err
	}
	s, err := book.choose(opts)
	if err != nil {
		book.texts.Close()
		return nil, err
	}
	return s, nil
}

// A workbook is an open xlsx file.
type workbook struct {
	parts    map[string]*zip.File // by lower-case name
	sheets   []sheetEntry
	formats  []numberFormat // by style
	date1904 bool
	texts    textList
}

type sheetEntry struct {
	Name  string `xml:"name,attr"`
	State string `xml:"state,attr"`
	ID    string `xml:"id,attr"`
	part  string
}

type relationship struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:"Type,attr"`
	Target string `xml:"Target,attr"`
}

func damaged(line int, cause error) error {
	return table.Fault(table.ErrSyntax, line, "open it in a spreadsheet and save it again as .xlsx",
		"the file is damaged or not an xlsx workbook (%.200q)", cause.Error())
}

func openWorkbook(file io.ReaderAt, size int64) (*workbook, error) {
	if size == 0 {
		return nil, table.EmptyFile()
	}
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, damaged(0, err)
	}
	b := &workbook{parts: make(map[string]*zip.File)}
	// archive/zip holds each part to the size that it declares.
	var total uint64
	for _, part := range archive.File {
		total += min(part.UncompressedSize64, MaxUnzipped)
		if total >= MaxUnzipped {
			return nil, table.Fault(table.ErrLimit, 0, "save the sheet as CSV",
				"the workbook unzips to more than %d GiB", MaxUnzipped>>30)
		}
		b.parts[strings.ToLower(strings.ReplaceAll(part.Name, `\`, "/"))] = part
	}
	if err := b.load(); err != nil {
		b.texts.Close()
		return nil, err
	}
	return b, nil
}

func (b *workbook) load() error {
	roots, err := b.relationships("")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(roots, func(r relationship) bool { return path.Base(r.Type) == "officeDocument" })
	if i < 0 {
		return damaged(0, errors.New("no main part"))
	}
	var main struct {
		Properties struct {
			Date1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Sheets []sheetEntry `xml:"sheets>sheet"`
	}
	if err := b.decode(roots[i].Target, &main); err != nil {
		return err
	}
	b.date1904 = main.Properties.Date1904

	related, err := b.relationships(roots[i].Target)
	if err != nil {
		return err
	}
	worksheets := make(map[string]string)
	for _, r := range related {
		switch path.Base(r.Type) {
		case "worksheet":
			worksheets[r.ID] = r.Target
		case "styles":
			err = b.loadStyles(r.Target)
		case "sharedStrings":
			err = b.loadTexts(r.Target)
		}
		if err != nil {
			return err
		}
	}
	for _, sheet := range main.Sheets {
		sheet.part = worksheets[sheet.ID]
		if sheet.part != "" { // A chart has none.
			b.sheets = append(b.sheets, sheet)
		}
	}
	return nil
}

// relationships returns the parts that a part refers to, by their full names.
func (b *workbook) relationships(part string) ([]relationship, error) {
	var doc struct {
		List []relationship `xml:"Relationship"`
	}
	dir, name := path.Split(part)
	if err := b.decode(dir+"_rels/"+name+".rels", &doc); err != nil {
		return nil, err
	}
	for i, r := range doc.List {
		if !path.IsAbs(r.Target) {
			r.Target = path.Join(dir, r.Target)
		}
		doc.List[i].Target = strings.TrimPrefix(r.Target, "/")
	}
	return doc.List, nil
}

func (b *workbook) loadStyles(part string) error {
	type format struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	}
	var doc struct {
		Custom []format `xml:"numFmts>numFmt"`
		Styles []format `xml:"cellXfs>xf"`
	}
	if err := b.decode(part, &doc); err != nil {
		return err
	}
	custom := make(map[int]numberFormat)
	for _, f := range doc.Custom {
		custom[f.ID] = parseNumberFormat(f.Code)
	}
	b.formats = nil
	for _, style := range doc.Styles {
		f, ok := custom[style.ID]
		if !ok {
			f = builtInFormat(style.ID)
		}
		b.formats = append(b.formats, f)
	}
	return nil
}

func (b *workbook) loadTexts(name string) error {
	if b.parts[strings.ToLower(name)] == nil || b.texts.len() > 0 {
		return nil // Some programs name the part and write none.
	}
	p, err := b.open(name)
	if err != nil {
		return err
	}
	for {
		_, err := p.seek("si", "sst")
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return p.explain(0, err)
		}
		text, err := p.richText("si")
		if err != nil {
			return p.explain(0, err)
		}
		if b.texts.len() == maxTexts {
			return table.Fault(table.ErrLimit, 0, "save the sheet as CSV",
				"the workbook has more than %d different texts", maxTexts)
		}
		if err := b.texts.add(text); err != nil {
			return err
		}
	}
}

func (b *workbook) decode(name string, into any) error {
	p, err := b.open(name)
	if err != nil {
		return err
	}
	if err := p.decoder.Decode(into); err != nil {
		return p.explain(0, err)
	}
	return nil
}

func (b *workbook) open(name string) (*part, error) {
	file := b.parts[strings.ToLower(name)]
	if file == nil {
		return nil, damaged(0, errors.New("no part "+name))
	}
	content, err := file.Open() // It holds nothing that needs closing.
	if err != nil {
		return nil, damaged(0, err)
	}
	p := &part{budget: io.LimitedReader{R: content, N: table.MaxRowBytes}}
	p.decoder = xml.NewDecoder(&p.budget)
	return p, nil
}

// choose opens the sheet that the user named, or else the only visible one that
// has the needed columns.
func (b *workbook) choose(opts table.Options) (*sheet, error) {
	var names []string
	for _, entry := range b.sheets {
		names = append(names, entry.Name)
	}
	if opts.Sheet != "" {
		i := table.Match(names, opts.Sheet)
		if i < 0 {
			return nil, table.Fault(table.ErrSheet, 0, "give {option} one of "+table.List(names),
				"there is no sheet %q", opts.Sheet).WithOption("sheet")
		}
		return b.openSheet(b.sheets[i], opts)
	}

	var chosen *sheet
	var fitting []string
	var nearest *table.ColumnError
	for _, entry := range b.sheets {
		if entry.State != "" && entry.State != "visible" {
			continue
		}
		s, err := b.openSheet(entry, opts)
		lacking, isLacking := errors.AsType[*table.ColumnError](err)
		switch {
		case err == nil:
			chosen, fitting = s, append(fitting, entry.Name)
		case isLacking:
			if nearest == nil || lacking.Distance() < nearest.Distance() {
				nearest = lacking
			}
		case !errors.Is(err, table.ErrEmpty):
			return nil, err
		}
	}
	switch {
	case len(fitting) == 1:
		return chosen, nil
	case len(fitting) > 1:
		return nil, table.Fault(table.ErrSheet, 0, "choose one with {option}",
			"the sheets %s could each be meant", table.List(fitting)).WithOption("sheet")
	case nearest != nil:
		return nil, nearest
	}
	return nil, table.EmptyFile()
}
