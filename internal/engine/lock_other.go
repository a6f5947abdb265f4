//go:build !linux

package engine

// lockFolder does nothing where a folder cannot be locked in part.
func lockFolder(string) (unlock func(), err error) { return func() {}, nil }
