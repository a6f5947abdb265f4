package table

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
)

// maxTexts bounds the index of shared strings, which takes 4 bytes for each.
const maxTexts = 32 << 20

// A workbook is an open xlsx file.
//
// It reads the XML itself because excelize's row iterator tells neither a
// cell's type nor its number format, and ends without an error in a damaged sheet.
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
	return fault(ErrSyntax, line, "open it in a spreadsheet and save it again as .xlsx", "the file is damaged or not an xlsx workbook (%.200q)", cause.Error())
}

func openWorkbook(file io.ReaderAt, size int64) (*workbook, error) {
	if size == 0 {
		return nil, errEmpty
	}
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, damaged(0, err)
	}
	b := &workbook{parts: make(map[string]*zip.File)}
	// archive/zip holds each part to the size that it declares.
	var total uint64
	for _, part := range archive.File {
		if total += min(part.UncompressedSize64, maxUnzipped); total >= maxUnzipped {
			return nil, errWorkbookSize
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
		if sheet.part = worksheets[sheet.ID]; sheet.part != "" { // else a chart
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
		return nil // some programs name the part and write none
	}
	p, err := b.open(name)
	if err != nil {
		return err
	}
	for {
		if _, err := p.seek("si", "sst"); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return p.explain(0, err)
		}
		text, err := p.richText("si")
		if err != nil {
			return p.explain(0, err)
		}
		if b.texts.len() == maxTexts {
			return fault(ErrLimit, 0, "save the sheet as CSV", "the workbook has more than %d different texts", maxTexts)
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
	content, err := file.Open() // holds nothing that needs closing
	if err != nil {
		return nil, damaged(0, err)
	}
	p := &part{budget: io.LimitedReader{R: content, N: maxRowBytes}}
	p.decoder = xml.NewDecoder(&p.budget)
	return p, nil
}

// choose opens the sheet that the user named, or else the only visible one that
// has the needed columns.
func (b *workbook) choose(opts Options) (*sheet, error) {
	var names []string
	for _, entry := range b.sheets {
		names = append(names, entry.Name)
	}
	if opts.Sheet != "" {
		i := Match(names, opts.Sheet)
		if i < 0 {
			return nil, fault(ErrSheet, 0, "give --sheet one of "+list(names), "there is no sheet %q", opts.Sheet)
		}
		return b.openSheet(b.sheets[i], opts)
	}

	var chosen *sheet
	var fitting []string
	var nearest *ColumnError
	for _, entry := range b.sheets {
		if entry.State != "" && entry.State != "visible" {
			continue
		}
		s, err := b.openSheet(entry, opts)
		lacking, isLacking := errors.AsType[*ColumnError](err)
		switch {
		case err == nil:
			chosen, fitting = s, append(fitting, entry.Name)
		case isLacking:
			if nearest == nil || lacking.distance() < nearest.distance() {
				nearest = lacking
			}
		case !errors.Is(err, ErrEmpty):
			return nil, err
		}
	}
	switch {
	case len(fitting) == 1:
		return chosen, nil
	case len(fitting) > 1:
		return nil, fault(ErrSheet, 0, "choose one with --sheet", "the sheets %s could each be meant", list(fitting))
	case nearest != nil:
		return nil, nearest
	}
	return nil, errEmpty
}

// distance grows with each missing column, and more if none resembles it.
func (e *ColumnError) distance() int {
	n := len(e.Missing)
	for _, name := range e.Missing {
		if resembling(e.Columns, name) < 0 {
			n++
		}
	}
	return n
}
