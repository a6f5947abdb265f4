package testserver

import (
	"encoding/binary"
	"slices"
)

// A gguf builds a file in version 3 of GGUF, llama.cpp's format for models.
type gguf struct {
	metadata, tensorInfo, tensorData []byte
	keys, tensors                    uint64
}

// These are the format's codes for the types of values.
const (
	ggufUint32  uint32 = 4
	ggufInt32   uint32 = 5
	ggufFloat32 uint32 = 6
	ggufString  uint32 = 8
	ggufArray   uint32 = 9
)

// encode appends strings, numbers of a fixed size and slices of such numbers.
func encode(b []byte, values ...any) []byte {
	for _, value := range values {
		if text, ok := value.(string); ok {
			b = append(binary.LittleEndian.AppendUint64(b, uint64(len(text))), text...)
			continue
		}
		var err error
		b, err = binary.Append(b, binary.LittleEndian, value)
		if err != nil {
			panic(err)
		}
	}
	return b
}

func (g *gguf) add(key string, values ...any) {
	g.keys++
	g.metadata = encode(encode(g.metadata, key), values...)
}

func (g *gguf) addString(key, value string)        { g.add(key, ggufString, value) }
func (g *gguf) addUint(key string, value uint32)   { g.add(key, ggufUint32, value) }
func (g *gguf) addFloat(key string, value float32) { g.add(key, ggufFloat32, value) }

func (g *gguf) addInts(key string, values []int32) {
	g.add(key, ggufArray, ggufInt32, uint64(len(values)), values)
}

func (g *gguf) addStrings(key string, values []string) {
	g.add(key, ggufArray, ggufString, uint64(len(values)))
	for _, value := range values {
		g.metadata = encode(g.metadata, value)
	}
}

// addTensor takes the shape with the dimension that varies fastest first.
func (g *gguf) addTensor(name string, values []float32, shape ...uint64) {
	const float32Tensor = uint32(0)
	g.tensors++
	g.tensorInfo = encode(g.tensorInfo, name, uint32(len(shape)), shape, float32Tensor, uint64(len(g.tensorData)))
	g.tensorData = align(encode(g.tensorData, values))
}

func (g *gguf) bytes() []byte {
	const version = uint32(3)
	header := encode([]byte("GGUF"), version, g.tensors, g.keys)
	return append(align(slices.Concat(header, g.metadata, g.tensorInfo)), g.tensorData...)
}

func align(b []byte) []byte {
	const alignment = 32
	return append(b, make([]byte, (alignment-len(b)%alignment)%alignment)...)
}
