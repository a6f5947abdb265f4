package xlsx

import (
	"bufio"

	"github.com/sluice/sluice/job/internal/data/tempfile"
)

// textsInMemory is how many bytes of a textList stay in memory.
const textsInMemory = 8 << 20

// A textList holds a workbook's shared strings, which can be all of its text.
// The first ones, which are the ones that repeat most, stay in memory and the
// rest go to disk.
type textList struct {
	memory []string
	size   int
	ends   []uint32 // of the texts on disk, which total less than MaxUnzipped
	file   *tempfile.File
	writer *bufio.Writer
}

func (l *textList) add(text string) (err error) {
	if l.file == nil {
		const overhead = 16 // the size of a string header
		l.size += len(text) + overhead
		if l.size <= textsInMemory {
			l.memory = append(l.memory, text)
			return nil
		}
		l.file, err = tempfile.New()
		if err != nil {
			return err
		}
		l.writer, l.ends = bufio.NewWriter(l.file), []uint32{0}
	}
	l.ends = append(l.ends, l.ends[len(l.ends)-1]+uint32(len(text)))
	_, err = l.writer.WriteString(text)
	return err
}

func (l *textList) len() int { return len(l.memory) + max(len(l.ends)-1, 0) }

func (l *textList) get(i int) (string, error) {
	if i < len(l.memory) {
		return l.memory[i], nil
	}
	if err := l.writer.Flush(); err != nil {
		return "", err
	}
	i -= len(l.memory)
	text := make([]byte, l.ends[i+1]-l.ends[i])
	_, err := l.file.ReadAt(text, int64(l.ends[i]))
	return string(text), err
}

func (l *textList) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
