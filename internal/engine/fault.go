package engine

import (
	"errors"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// errSlowCommit stands for the error of a commit that has neither failed nor ended.
var errSlowCommit = errors.New("the commit is taking long")

// A Fault is a reason why a file cannot be written, of those that a user can mend.
type Fault uint8

// The faults.
const (
	// OtherFault is any error that is none of the following.
	OtherFault Fault = iota
	// NoRoom is a full disk or a limit on the size of files. SQLite reports most of these as it does a broken disk.
	NoRoom
	// Busy is another program's lock.
	Busy
	// ReadOnly is a file or a folder that may not be written.
	ReadOnly
)

// FaultOf classifies an error of SQLite or of the operating system.
func FaultOf(err error) Fault {
	code := sqlite3.SQLITE_OK
	if failure, is := errors.AsType[*sqlite.Error](err); is {
		code = failure.Code() & 0xff // The higher bits only give details.
	}
	switch {
	case code == sqlite3.SQLITE_FULL, code == sqlite3.SQLITE_IOERR:
		return NoRoom
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return NoRoom
	case code == sqlite3.SQLITE_BUSY, errors.Is(err, errSlowCommit):
		return Busy
	case code == sqlite3.SQLITE_READONLY, errors.Is(err, syscall.EROFS):
		return ReadOnly
	}
	return OtherFault
}
