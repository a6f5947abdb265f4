package engine

import "iter"

const (
	chunkItems = 256
	chunkBytes = 256 << 10
)

// prefetch runs seq on another goroutine, a few chunks ahead of the caller, so that
// reading and writing rows take a core each. seq ends at its first error.
func prefetch[T any](seq iter.Seq2[T, error], size func(T) int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		chunks, quit := make(chan []T, 2), make(chan struct{})
		var failure error
		go func() {
			defer close(chunks)
			failure = produce(seq, size, chunks, quit)
		}()
		defer func() {
			close(quit)
			for range chunks { // until the goroutine has ended
			}
		}()
		for chunk := range chunks {
			for _, item := range chunk {
				if !yield(item, nil) {
					return
				}
			}
		}
		if failure != nil {
			var zero T
			yield(zero, failure)
		}
	}
}

func produce[T any](seq iter.Seq2[T, error], size func(T) int, chunks chan<- []T, quit <-chan struct{}) error {
	var chunk []T
	defer func() { chunks <- chunk }()
	bytes := 0
	for item, err := range seq {
		if err != nil {
			return err
		}
		chunk = append(chunk, item)
		bytes += size(item)
		if len(chunk) < chunkItems && bytes < chunkBytes {
			continue
		}
		chunks <- chunk
		chunk, bytes = make([]T, 0, len(chunk)), 0
		select {
		case <-quit:
			return nil
		default:
		}
	}
	return nil
}
