package expand

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func pieces(text string, size int) (all []string) {
	for text != "" {
		end := cut(text, size)
		all, text = append(all, text[:end]), text[end:]
	}
	return all
}

func TestTextIsCutAtTheBestBoundary(t *testing.T) {
	for _, c := range []struct {
		size int
		want string // The pieces are set apart by bars.
	}{
		{20, "One.\n\nTwo.\n\n|Three. Four five."},
		{20, "One.\r\n \r\n|Two. Three four five"},
		{20, "One two.\n|Three. Four five six"},
		{20, "One. \"Two!\" |Three\nfour five six"},
		{20, "one two\n|three four five six"},
		{10, "pi is |3.14159 |about"},
		{10, "ten chars.|\n\nand more"},
		{6, "a |10\u00a0km"},
		{8, "他说：「好。」|我们走吧。|再见了朋友"},
		{4, "abcd|efgh|i"},
		{4, "abc|e\u0301f"},
		{3, "   |  a"},
	} {
		got := pieces(strings.ReplaceAll(c.want, "|", ""), c.size)
		tabletest.Equal(t, strings.Join(got, "|"), c.want)
	}
}

func TestPiecesFitAndMakeUpTheText(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("ab é\u0301\u200d😀.。\"\n\r\t")))
	rapid.Check(t, func(t *rapid.T) {
		text, size := text.Draw(t, "text"), rapid.IntRange(1, 20).Draw(t, "size")
		all := pieces(text, size)
		for _, piece := range all {
			if n := utf8.RuneCountInString(piece); n < 1 || n > size || !utf8.ValidString(piece) {
				t.Fatalf("the piece %q", piece)
			}
		}
		if strings.Join(all, "") != text {
			t.Fatalf("the pieces are %q", all)
		}
	})
}

func apply(t *testing.T, steps Steps, file string, need ...string) table.Reader {
	t.Helper()
	tabletest.Must(t, steps.Check(need))
	r, err := table.NewReader(strings.NewReader(file), tabletest.Need(need...))
	tabletest.Must(t, err)
	return steps.Apply(r, need)
}

func TestEachPieceIsRepeated(t *testing.T) {
	r := apply(t, Steps{Chunk: "TEXT=4", Repeat: 2}, "Chunk,text\naa bb,aa bb\nx,\n", "chunk", "text", "Text")
	got, err := tabletest.Drain(r, nil)
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Names, []string{"Chunk", "text", "sluice_chunk", "repeat"})
	tabletest.Equal(t, got.Types, []table.Type{{}, {}, {Scalar: table.IntegerScalar}, {Scalar: table.IntegerScalar}})
	tabletest.Equal(t, got.Values, [][]string{
		{"aa bb", "aa ", "1", "1"}, {"aa bb", "aa ", "1", "2"}, {"aa bb", "bb", "2", "1"}, {"aa bb", "bb", "2", "2"},
		{"x", "", "1", "1"}, {"x", "", "1", "2"},
	})
	tabletest.Equal(t, got.Needed[3], []string{"aa bb", "bb", "bb"})
	tabletest.Equal(t, got.Lines, []int{2, 2, 2, 2, 3, 3})
	tabletest.Equal(t, got.Repeats, []int{1, 2, 1, 2, 1, 2})
}

func TestColumnsThatComeLaterKeepTheirValues(t *testing.T) {
	file := `{"text":"a"}` + "\n" + `{"Text":[10,20],"chunk":"mine"}`
	got, err := tabletest.Drain(apply(t, Steps{Chunk: "text=4"}, file, "text"), nil)
	tabletest.Must(t, err)
	tabletest.Equal(t, got.Names, []string{"text", "sluice_chunk", "Text", "chunk"})
	tabletest.Equal(t, got.Values, [][]string{{"a", "1"}, {"", "1", "[10,", "mine"}, {"", "2", "20]", "mine"}})
	tabletest.Equal(t, got.Types[2].Scalar, table.TextScalar)
}

func TestStepsThatMakeNoSenseAreRefused(t *testing.T) {
	for steps, want := range map[Steps]string{
		{Repeat: -1}:             "from 1 to 1000",
		{Repeat: 1001}:           "from 1 to 1000",
		{Chunk: "text"}:          "COLUMN=N",
		{Chunk: "2000"}:          "COLUMN=N",
		{Chunk: "text=0"}:        "COLUMN=N",
		{Chunk: "text=2k"}:       "COLUMN=N",
		{Chunk: "text=10000001"}: "from 1 to 10000000",
		{Chunk: "body=2000"}:     `cut one of "text"`,
	} {
		if err := steps.Check([]string{"text"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", steps, err)
		}
	}
}
