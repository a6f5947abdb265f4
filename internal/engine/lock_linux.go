package engine

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// lockFolder backs up the lock file, which a user may delete while the job runs. It locks two bytes of the
// journal's folder: one that stands for the journal's name, and one for the file itself, which may be renamed.
// A folder takes only shared locks, so it then looks for another holder.
func lockFolder(path string) (unlock func(), err error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return func() {}, nil //nolint:nilerr // A folder that cannot be read leaves the lock file to do the work.
	}
	unlock = func() {
		// Closing is not enough while a child process that is just being started has a copy of the descriptor.
		_ = unix.FcntlFlock(folder.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		folder.Close()
	}
	const nameBit = 1 << 61
	offsets := []uint64{xxhash.Sum64String(filepath.Base(path))%nameBit | nameBit}
	if info, err := os.Stat(path); err == nil {
		offsets = append(offsets, info.Sys().(*syscall.Stat_t).Ino%nameBit)
	}
	for _, offset := range offsets {
		own := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(offset), Len: 1}
		other := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(offset), Len: 1}
		supported := unix.FcntlFlock(folder.Fd(), unix.F_OFD_SETLK, &own) == nil &&
			unix.FcntlFlock(folder.Fd(), unix.F_OFD_GETLK, &other) == nil
		if supported && other.Type != unix.F_UNLCK {
			unlock()
			return nil, ErrLocked
		}
	}
	return unlock, nil
}
