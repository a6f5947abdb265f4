package xlsx

import (
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A part is one XML file of a workbook, read as a stream.
type part struct {
	decoder *xml.Decoder
	budget  io.LimitedReader // renewed for each row, to bound memory
}

// token returns the next token, in a part that is not complete yet.
func (p *part) token() (xml.Token, error) {
	token, err := p.decoder.RawToken()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return token, err
}

// seek moves to the start of the next element called name. At the end of the
// element called within, it verifies the part's checksum and returns io.EOF.
func (p *part) seek(name, within string) (xml.StartElement, error) {
	for {
		p.budget.N = table.MaxRowBytes
		token, err := p.token()
		if err != nil {
			return xml.StartElement{}, err
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == name {
			return start, nil
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == within {
			if _, err := io.Copy(io.Discard, p.budget.R); err != nil {
				return xml.StartElement{}, err
			}
			return xml.StartElement{}, io.EOF
		}
	}
}

// child returns the start of the next element inside the one called parent, at
// any depth, or false at the parent's end.
func (p *part) child(parent string) (xml.StartElement, bool, error) {
	for {
		token, err := p.token()
		if start, ok := token.(xml.StartElement); ok || err != nil {
			return start, ok, err
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == parent {
			return xml.StartElement{}, false, nil
		}
	}
}

// text returns the characters up to the end of the element called name.
func (p *part) text(name string) (string, error) {
	var text strings.Builder
	for {
		token, err := p.token()
		if err != nil {
			return "", err
		}
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		} else if end, ok := token.(xml.EndElement); ok && end.Name.Local == name {
			return text.String(), nil
		}
	}
}

// richText joins the runs of the element called name.
func (p *part) richText(name string) (string, error) {
	var runs []string
	for {
		start, ok, err := p.child(name)
		if !ok {
			return strings.Join(runs, ""), err
		}
		// rPh is a guide to pronunciation, and no part of the value.
		if tag := start.Name.Local; tag == "t" || tag == "rPh" {
			run, err := p.text(tag)
			if err != nil {
				return "", err
			}
			if tag == "t" {
				runs = append(runs, unescapeCell(run))
			}
		}
	}
}

// explain turns a failure to read the part into an [*table.Error].
func (p *part) explain(line int, err error) error {
	if _, ok := errors.AsType[*table.Error](err); ok {
		return err
	}
	if p.budget.N <= 0 {
		return table.RowTooLarge(line)
	}
	return damaged(line, err)
}

func attribute(start xml.StartElement, name string) string {
	for _, a := range start.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// cellEscapes matches the way xlsx writes UTF-16 units that XML cannot hold.
var cellEscapes = regexp.MustCompile(`(?:_x[[:xdigit:]]{4}_)+`)

func unescapeCell(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return cellEscapes.ReplaceAllStringFunc(text, func(run string) string {
		var units []uint16
		for ; run != ""; run = run[len("_x0000_"):] {
			unit, _ := strconv.ParseUint(run[2:6], 16, 16) // the pattern has checked it
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
