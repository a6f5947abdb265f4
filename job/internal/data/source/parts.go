package source

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/job/internal/data/folder"
	"github.com/sluice/sluice/job/internal/data/formats"
	"github.com/sluice/sluice/job/internal/data/table"
)

// openFolder reads a folder or a glob as one table if its files are the parts
// of one, and otherwise as a row for each file.
func (r *Reader) openFolder(input string, opts Options) (table.Reader, error) {
	listing, err := folder.List(input, opts.Exclude)
	if err != nil {
		return nil, err
	}
	paths, err := findParts(listing.Paths, opts)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		r.Stats.Files = true
		if err := opts.allowOnly("a folder with a row for each file", "format", "encoding"); err != nil {
			return nil, err
		}
		return listing.Rows(opts.Options)
	}
	r.Stats.Parts = len(paths)
	return openParts(paths, func(p string) (table.Reader, error) {
		file, err := listing.Resolve(p)
		if err != nil {
			return nil, err
		}
		part := &Reader{ctx: r.ctx}
		// The target of a link may have a name that tells no format.
		opts := opts
		if format := formats.OfInput(p); opts.Format == "" && format != nil {
			opts.Format = format.Name
		}
		part.Reader, err = part.openFile(file, opts)
		if err != nil {
			part.Close()
			return nil, err
		}
		r.SurveyRows = max(r.SurveyRows, part.SurveyRows)
		return part, nil
	})
}

// sideFile matches the names of what lies beside the parts of a dataset and describes it.
var sideFile = regexp.MustCompile(`^(?i:readme|licen[cs]e)(\.(md|txt|rst))?$|^dataset_infos?\.json$|\.crc$`)

// isPart reports whether a file may be a part of a table. Spark and its kin
// start the names of their markers and of their unfinished work with _.
func isPart(p string) bool {
	dir, name := path.Split(p)
	isPrivate := func(folder string) bool { return strings.HasPrefix(folder, "_") && !strings.Contains(folder, "=") }
	isMarker := strings.HasPrefix(name, "_") && formats.OfInput(name) == nil
	return !isMarker && !sideFile.MatchString(name) && !slices.ContainsFunc(strings.Split(dir, "/"), isPrivate)
}

// findParts returns those of a folder's files that are one table, or none if each file is to be a row.
func findParts(paths []string, opts Options) ([]string, error) {
	wasFiles := opts.Earlier.Files && folder.HasColumns(opts.Need)
	if opts.Files || opts.Format == "" && (wasFiles || folder.NamesFiles(opts.Need)) {
		return nil, nil
	}
	if slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(p, "_delta_log/") }) {
		return nil, table.Fault(table.ErrKind, 0, "write its present rows to Parquet first",
			"this is a Delta table, whose files also hold deleted rows")
	}
	parts := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !isPart(p) })
	if opts.Format != "" && len(parts) == 0 {
		return nil, table.Fault(table.ErrEmpty, 0, "check the path", "no table is there")
	}
	format, count := commonestFormat(parts)
	if opts.Format != "" || count == len(parts) {
		return parts, nil
	}
	// As rows, Parquet files have no text, and so the job would be about the other files alone.
	mostlyParquet := format == formats.Named(table.Parquet) && 2*count >= len(parts)
	if format == nil || folder.HasColumns(opts.Need) && !mostlyParquet {
		return nil, nil
	}
	first := parts[slices.IndexFunc(parts, func(p string) bool { return formats.OfInput(p) == format })]
	other := parts[slices.IndexFunc(parts, func(p string) bool { return formats.OfInput(p) != format })]
	remedy := fmt.Sprintf("choose the tables with a glob that ends in **/*%s, or get a row for each file with {option} %s",
		path.Ext(first), filesFormat)
	return nil, table.Fault(table.ErrKind, 0, remedy, "%q is not %s, as %q is", other, format.Title, first).
		WithOption("format")
}

// commonestFormat returns the format that most of the files have, which is nil if none is a table.
func commonestFormat(paths []string) (commonest *formats.Format, count int) {
	counts := map[*formats.Format]int{}
	for _, p := range paths {
		format := formats.OfInput(p)
		counts[format]++
		if format != nil && counts[format] > count {
			commonest, count = format, counts[format]
		}
	}
	return commonest, count
}

// parts reads several files as one table, which has the columns of them all. One file is open at a time.
type parts struct {
	paths []string // The first is that of the open part.
	open  func(path string) (table.Reader, error)
	part  table.Reader
	// places has the table's column for each of the open part's.
	places []int
	header table.Header
	row    table.Row
}

func openParts(paths []string, open func(string) (table.Reader, error)) (table.Reader, error) {
	p := &parts{paths: paths, open: open}
	err := p.begin()
	if errors.Is(err, io.EOF) {
		return nil, table.Fault(table.ErrEmpty, 0, "check that they were saved completely", "all the files are empty")
	}
	if err != nil {
		return nil, err
	}
	p.header.Metadata = p.part.Header().Metadata
	return p, nil
}

// begin opens the next part, or returns io.EOF. It passes over text files with
// nothing in them, which Spark writes for a partition without rows.
func (p *parts) begin() error {
	for ; len(p.paths) > 0; p.paths = p.paths[1:] {
		part, err := p.open(p.paths[0])
		if format := formats.OfInput(p.paths[0]); errors.Is(err, table.ErrEmpty) && (format == nil || !format.Binary) {
			continue
		}
		if err != nil {
			return p.fault(err)
		}
		p.part, p.places = part, nil
		return p.addColumns()
	}
	return io.EOF
}

// fault names the part that an error is about. Until a row has been read, the files may be no tables at all.
func (p *parts) fault(err error) error {
	if p.row.Line > 0 || errors.Is(err, table.ErrOption) {
		return fmt.Errorf("%q: %w", p.paths[0], err)
	}
	return fmt.Errorf("%q: %w (the files are read as one table; `format` %s makes a row of each)",
		p.paths[0], err, filesFormat)
}

// addColumns finds a place for each column that the open part has gained.
func (p *parts) addColumns() error {
	own, all := p.part.Header(), &p.header
	for i := len(p.places); i < len(own.Names); i++ {
		name := own.Names[i]
		place := table.Place(all.Names, name, own.Names, p.places)
		if place < 0 {
			place = len(all.Names)
			for slices.Contains(all.Names, name) {
				name += "_" + strconv.Itoa(place+1)
			}
			all.Names = append(all.Names, name)
		}
		if place == table.MaxColumns {
			return p.fault(table.TooManyColumns(0))
		}
		if own.Types != nil {
			all.Types = append(all.Types, make([]table.Type, len(all.Names)-len(all.Types))...)
			all.Types[place] = all.Types[place].Union(own.Types[i])
		}
		p.places = append(p.places, place)
	}
	return nil
}

func (p *parts) Read() (table.Row, error) {
	row, err := p.part.Read()
	for errors.Is(err, io.EOF) {
		if err := p.Close(); err != nil {
			return table.Row{}, p.fault(err)
		}
		p.paths = p.paths[1:]
		if err := p.begin(); err != nil {
			return table.Row{}, err
		}
		row, err = p.part.Read()
	}
	if err != nil {
		return table.Row{}, p.fault(err)
	}
	if err := p.addColumns(); err != nil {
		return table.Row{}, err
	}
	p.row.Line++
	p.row.Needed = row.Needed
	p.row.Cells = append(p.row.Cells[:0], make([]table.Cell, len(p.header.Names))...)
	for i, cell := range row.Cells {
		p.row.Cells[p.places[i]] = cell
	}
	return p.row, nil
}

func (p *parts) Header() *table.Header { return &p.header }

func (p *parts) Close() error {
	if p.part == nil {
		return nil
	}
	part := p.part
	p.part = nil
	return part.Close()
}
