// Package tempfile makes files that hold users' data for a moment, and that
// do not outlive the process.
package tempfile

import "os"

// A File is a file that is gone once it is closed.
type File struct {
	*os.File
	unlinked bool
}

// New creates an empty file in the system's folder for temporary files.
func New() (*File, error) {
	file, err := os.CreateTemp("", "sluice-*")
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	err = os.Remove(file.Name())
	return &File{File: file, unlinked: err == nil}, nil
}

// Close closes and removes the file.
func (f *File) Close() error {
	if !f.unlinked {
		defer os.Remove(f.Name())
	}
	return f.File.Close()
}
