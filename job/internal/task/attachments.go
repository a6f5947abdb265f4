package task

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/task/attach"
	"github.com/sluice/sluice/job/internal/task/media"
)

// maxRepetitions bounds the search for a key among those of rows that are kept apart although they are equal.
const maxRepetitions = 1 << 20

var errNoPath = errors.New("the row names no file to attach")

// paths returns the files of a row. One that is left blank is optional.
func (t *Task) paths(values []string) (paths []string) {
	for _, template := range t.attachments {
		if path := strings.TrimSpace(template.fill(values)); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// hashAttachments returns what a row's files add to its key: their content, and not their names. A file that
// cannot be read fails its row when that is sent, and gives it a new key once it is mended.
func (t *Task) hashAttachments(values []string) string {
	var hashes strings.Builder
	for _, path := range t.paths(values) {
		hash, err := t.Files.Hash(path)
		if err != nil {
			hash = fmt.Sprintf("unreadable %q", path)
		}
		hashes.WriteString(hash + "\n")
	}
	return hashes.String()
}

// Media reads a row's files. An error concerns only that row.
func (t *Task) Media(key batch.Key, values []string) ([]provider.Medium, error) {
	if len(t.attachments) == 0 {
		return nil, nil
	}
	paths := t.paths(values)
	if len(paths) == 0 {
		return nil, errNoPath
	}
	var all []provider.Medium
	var hashes strings.Builder
	for _, path := range paths {
		data, err := t.Files.Read(path)
		if err != nil {
			return nil, err
		}
		medium, err := media.Read(filepath.Base(path), data)
		if err != nil {
			return nil, err
		}
		all = append(all, medium)
		fmt.Fprintf(&hashes, "%x\n", sha256.Sum256(data))
	}
	// The answer will be kept under the key, so it must be about the content that the key was made from.
	now := journal.KeyOf(t.request(hashes.String() + t.text.fill(values)))
	for n := range uint32(maxRepetitions) {
		if now.Repetition(n) == key {
			return all, nil
		}
	}
	return nil, &attach.Error{Path: strings.Join(paths, ", "), Err: attach.ErrChanged}
}
