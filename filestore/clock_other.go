//go:build !linux && !darwin

package filestore

import "errors"

func bootID() (string, error) { return "", errors.ErrUnsupported }

func uptime() (int64, error) { return 0, errors.ErrUnsupported }
