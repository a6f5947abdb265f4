package waitq

import "container/heap"

// A slot is an item's place in a heap, counted from 1. Zero is no place.
type slot int

// An index is a heap whose items know their place, so that any of them can be
// moved or removed.
type index[T any] struct {
	items []T
	less  func(a, b T) bool
	slot  func(T) *slot
}

// put adds an item, or moves it if its order has changed.
func (h *index[T]) put(item T) {
	if at := *h.slot(item); at > 0 {
		heap.Fix(h, int(at-1))
	} else {
		heap.Push(h, item)
	}
}

func (h *index[T]) remove(item T) {
	if at := *h.slot(item); at > 0 {
		heap.Remove(h, int(at-1))
	}
}

func (h *index[T]) Len() int           { return len(h.items) }
func (h *index[T]) Less(i, j int) bool { return h.less(h.items[i], h.items[j]) }

func (h *index[T]) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	*h.slot(h.items[i]), *h.slot(h.items[j]) = slot(i+1), slot(j+1)
}

func (h *index[T]) Push(item any) {
	h.items = append(h.items, item.(T))
	*h.slot(item.(T)) = slot(len(h.items))
}

func (h *index[T]) Pop() any {
	last := len(h.items) - 1
	item := h.items[last]
	clear(h.items[last:])
	h.items = h.items[:last]
	*h.slot(item) = 0
	return item
}
