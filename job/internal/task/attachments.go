package task

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/job/internal/data/table"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/task/attach"
	"github.com/sluice/sluice/job/internal/task/media"
)

var errNoPath = errors.New("the row names no file to attach")

// files returns the files of a row. One that is left blank is optional.
func (t *Task) files(values []string) (files []attach.File) {
	for _, template := range t.attachments {
		files = append(files, attach.Parse(template.fill(values))...)
	}
	return files
}

// hashAttachments returns what a row's files add to its key, which is their content, and what they add to its alias.
// A file that cannot be read fails its row when that is sent, and gives it a new key once it is mended.
func (t *Task) hashAttachments(values []string) (hashes, names string, unreadable bool) {
	for _, file := range t.files(values) {
		hash, err := t.Files.Hash(file)
		if err != nil {
			hash, unreadable = fmt.Sprintf("%s %q", table.UnreadableFile, file.Path), true
		}
		hashes += hash + "\n"
		if file.Content == nil {
			names += fmt.Sprintf("at %q\n", file.Path)
		} else {
			names += hash + "\n"
		}
	}
	return hashes, names, unreadable
}

// Media reads a stored row's files. An error concerns only that row.
func (t *Task) Media(key engine.Key, data []byte) ([]provider.Medium, error) {
	if len(t.attachments) == 0 {
		return nil, nil
	}
	row, err := record.Decode(data)
	if err != nil {
		return nil, err
	}
	files := t.files(row.Needed)
	if len(files) == 0 {
		return nil, errNoPath
	}
	var all []provider.Medium
	var hashes strings.Builder
	var paths []string
	for _, file := range files {
		content, err := t.Files.Read(file)
		if err != nil {
			return nil, err
		}
		medium, err := media.Read(file.Name(), content)
		if err != nil {
			return nil, err
		}
		all, paths = append(all, medium), append(paths, file.Path)
		fmt.Fprintf(&hashes, "%x\n", sha256.Sum256(content))
	}
	// The answer will be kept under the key, so it must be about the content that the key was made from.
	if hashes.String() == row.FileHashes || keyOf(t.shared, hashes.String()+t.text.fill(row.Needed), row.Repeat) == key {
		return all, nil
	}
	return nil, &attach.Error{Path: strings.Join(paths, ", "), Err: attach.ErrChanged}
}
