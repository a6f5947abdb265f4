package engine

import (
	"database/sql"
	"encoding/json"
	"iter"
)

// A querier is a *sql.DB or a *sql.Tx.
type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// query lists the rows of a query, each as scan reads it.
func query[T any](db querier, scan func(*sql.Rows) (T, error), text string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		rows, err := db.Query(text, args...)
		if err != nil {
			yield(zero, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			value, err := scan(rows)
			if !yield(value, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(zero, err)
		}
	}
}

func scanOne[T int | int64 | string](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// collect reads a list to its end or its first error.
func collect[T any](list iter.Seq2[T, error]) (all []T, err error) {
	for value, err := range list {
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}

// failed returns a list that has only an error.
func failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		yield(zero, err)
	}
}

// jsonList makes one argument of many values, for json_each.
func jsonList[T int | int64 | string](values []T) string {
	list, _ := json.Marshal(append([]T{}, values...)) // Integers and texts always encode.
	return string(list)
}

// blob keeps an empty value from being stored as NULL.
func blob(b []byte) any {
	if len(b) == 0 {
		return ""
	}
	return b
}
