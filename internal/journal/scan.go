package journal

import (
	"database/sql"
	"iter"
	"time"
)

// query lists the rows of a query, each as scan reads it.
func query[T any](db *sql.DB, scan func(*sql.Rows) (T, error), text string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		rows, err := db.Query(text, args...)
		if err != nil {
			yield(zero, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if value, err := scan(rows); !yield(value, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(zero, err)
		}
	}
}

// These scanners read NULL as zero. They take half the time of database/sql's
// own conversions, which use reflection and copy each blob a second time.

type scanner func(value any)

func (s scanner) Scan(value any) error {
	s(value)
	return nil
}

func intoInt[T ~int | ~int64 | ~uint8](to *T) scanner {
	return func(value any) {
		n, _ := value.(int64)
		*to = T(n)
	}
}

// into keeps the driver's bytes, which it makes anew for each row.
func into[T string | []byte](to *T) scanner {
	return func(value any) { *to, _ = value.(T) }
}

func intoKey(to *Key) scanner {
	return func(value any) {
		key, _ := value.([]byte)
		copy(to[:], key)
	}
}

func intoTime(to *time.Time) scanner {
	return func(value any) {
		milliseconds, _ := value.(int64)
		*to = time.UnixMilli(milliseconds)
	}
}
