package engine

import (
	"iter"
	"sync/atomic"
)

// Groups cuts a list into groups, each of which ends once it has so many values or so many bytes. The list's first
// error ends it, and comes with the values before that error.
func Groups[T any](list iter.Seq2[T, error], most, mostBytes int, size func(T) int) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var group []T
		bytes := 0
		for value, err := range list {
			if err != nil {
				yield(group, err)
				return
			}
			group = append(group, value)
			bytes += size(value)
			if len(group) < most && bytes < mostBytes {
				continue
			}
			if !yield(group, nil) {
				return
			}
			group, bytes = make([]T, 0, len(group)), 0
		}
		if len(group) > 0 {
			yield(group, nil)
		}
	}
}

// prefetch reads a list on another goroutine, a few groups ahead of the caller, so that reading and writing rows take
// a core each.
func prefetch[T any](list iter.Seq2[T, error], size func(T) int) iter.Seq2[T, error] {
	const groupValues, groupBytes = 256, 256 << 10
	return func(yield func(T, error) bool) {
		groups := make(chan []T, 2)
		var quit atomic.Bool
		var failure error
		go func() {
			defer close(groups)
			for group, err := range Groups(list, groupValues, groupBytes, size) {
				failure = err
				groups <- group
				if quit.Load() {
					return
				}
			}
		}()
		defer func() {
			quit.Store(true)
			for open := true; open; { // This lasts until the goroutine has ended.
				_, open = <-groups
			}
		}()
		for group := range groups {
			for _, value := range group {
				if !yield(value, nil) {
					return
				}
			}
		}
		if failure != nil {
			failed[T](failure)(yield)
		}
	}
}
