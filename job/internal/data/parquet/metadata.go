package parquet

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/sluice/sluice/job/internal/data/table"
)

// The keys of a file's metadata that have a meaning here.
const (
	arrowKey  = "ARROW:schema"
	pandasKey = "pandas"
	// originsKey is in no file. It carries an origin for each column from the reader to the writer.
	originsKey = "sluice:origins"
)

// otherSchemas are the keys under which Spark, Avro and Iceberg list a file's columns once more. Their readers
// would not see the columns that a job adds.
var otherSchemas = []string{
	"org.apache.spark.sql.parquet.row.metadata", "parquet.avro.schema", "avro.schema", "iceberg.schema",
}

// maxCategoryBytes is the size past which Arrow's own writer gives up a dictionary.
const maxCategoryBytes = 1 << 20

// An origin is what a column was in the file that the metadata came from.
type origin struct {
	Type string `json:"type"` // as [fileNode.encode] gives it
	// Categories are those of a categorical column, in their order and whether or not a row has them.
	Categories []string `json:"categories,omitzero"`
}

// readMetadata returns what a writer needs in order to give a file's metadata back.
func readMetadata(f *parquet.File, header *table.Header) (map[string]string, error) {
	arrowText, _ := f.Lookup(arrowKey)
	arrow := parseArrowSchema(arrowText)
	all := map[string]string{}
	maps.Copy(all, arrow.metadata) // Some writers have it only there.
	for _, pair := range f.Metadata().KeyValueMetadata {
		all[pair.Key] = pair.Value
	}
	if arrow.fields == nil {
		return all, nil
	}
	origins := map[string]origin{}
	for i, column := range f.Root().Columns() {
		o := origin{Type: header.Types[i].Parquet}
		if arrow.fields[column.Name()].isDictionary && header.Types[i].Scalar == table.TextScalar && column.Leaf() {
			o.Categories = readCategories(column)
		}
		origins[column.Name()] = o
	}
	text, err := json.Marshal(origins)
	all[originsKey] = string(text)
	return all, err
}

// readCategories returns the dictionary of a column's first page, which is where Arrow keeps them.
func readCategories(column *parquet.Column) (categories []string) {
	pages := column.Pages()
	defer pages.Close()
	page, err := pages.ReadPage()
	if err != nil { // There are no rows, or reading them reports it.
		return nil
	}
	defer parquet.Release(page)
	dictionary := page.Dictionary()
	if dictionary == nil || dictionary.Size() > maxCategoryBytes {
		return nil
	}
	for i := range int32(dictionary.Len()) {
		categories = append(categories, string(dictionary.Index(i).ByteArray()))
	}
	return categories
}

// metadata is that of an input, on its way into a file that has other columns too.
type metadata struct {
	pairs   map[string]string
	origins map[string]origin
	kept    map[string]bool // the columns that it still describes
}

func newMetadata(pairs map[string]string) *metadata {
	m := &metadata{pairs: pairs, kept: map[string]bool{}}
	_ = json.Unmarshal([]byte(pairs[originsKey]), &m.origins) // Without them, no column is kept.
	return m
}

// keep is told of a column that is written in the type that it came with. It returns the node to write it with.
func (m *metadata) keep(name, exactType string, node parquet.Node) parquet.Node {
	o := m.origins[name]
	m.kept[name] = o.Type == exactType // Otherwise that type came from another part, or another run.
	if !m.kept[name] || o.Categories == nil {
		return node
	}
	return categoricalNode{parquet.Encoded(node, &parquet.RLEDictionary), o.Categories}
}

// forFile returns the keys and values for a file that has the given columns.
func (m *metadata) forFile(columns []parquet.Field) map[string]string {
	pairs := maps.Clone(m.pairs)
	for _, key := range append([]string{arrowKey, originsKey}, otherSchemas...) {
		delete(pairs, key)
	}
	if pandas := pairs[pandasKey]; !hasTextNames(pandas) {
		pairs[pandasKey], _ = sjson.SetRaw(pandas, "column_indexes", "[]") // The path is valid.
	}
	if arrow := parseArrowSchema(m.pairs[arrowKey]); arrow.fields != nil {
		if text, ok := arrow.rewrite(columns, m.kept, pairs); ok {
			pairs[arrowKey] = text
		}
	}
	return pairs
}

// hasTextNames reports whether pandas' metadata leaves the names of columns as they are. It may say that they are
// numbers or tuples, and pandas then fails on a name such as "output".
func hasTextNames(pandas string) bool {
	levels := gjson.Get(pandas, "column_indexes").Array()
	if len(levels) != 1 {
		return len(levels) == 0
	}
	kind := levels[0].Get("pandas_type").Str
	return kind == "unicode" || kind == "object" || strings.HasPrefix(kind, "str")
}

// A categoricalNode is a column whose dictionary starts with its categories in every row group.
type categoricalNode struct {
	parquet.Node
	categories []string
}

func (n categoricalNode) Type() parquet.Type { return categoricalType{n.Node.Type(), n.categories} }

type categoricalType struct {
	parquet.Type
	categories []string
}

func (t categoricalType) NewDictionary(column, n int, data encoding.Values) parquet.Dictionary {
	d := categoricalDictionary{t.Type.NewDictionary(column, n, data), t.categories}
	d.Reset()
	return d
}

type categoricalDictionary struct {
	parquet.Dictionary
	categories []string
}

func (d categoricalDictionary) Reset() {
	d.Dictionary.Reset()
	for _, category := range d.categories {
		d.Insert(make([]int32, 1), []parquet.Value{parquet.ByteArrayValue([]byte(category))})
	}
}
