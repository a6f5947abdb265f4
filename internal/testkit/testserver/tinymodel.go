package testserver

import (
	"fmt"
	"math/rand/v2"
)

// LlamaDimensions is the width of the tiny model, and so the size of its vectors.
const LlamaDimensions = 64

const (
	modelContext = 4096
	modelLayers  = 2
	modelHeads   = 4
	modelHidden  = 128

	// The vocabulary has three control tokens, every byte, and SentencePiece's space.
	endToken       = 2
	firstByteToken = 3
	vocabularySize = firstByteToken + 256 + 1
)

// tinyModel returns a GGUF file with a model of the llama architecture.
func tinyModel() []byte {
	var g gguf
	g.addString("general.architecture", "llama")
	g.addUint("llama.context_length", modelContext)
	g.addUint("llama.embedding_length", LlamaDimensions)
	g.addUint("llama.block_count", modelLayers)
	g.addUint("llama.feed_forward_length", modelHidden)
	g.addUint("llama.attention.head_count", modelHeads)
	g.addFloat("llama.attention.layer_norm_rms_epsilon", 1e-5)
	addVocabulary(&g)
	addWeights(&g)
	return g.bytes()
}

func addVocabulary(g *gguf) {
	const normal, unknown, control, singleByte = 1, 2, 3, 6
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, singleByte)
	}
	g.addString("tokenizer.ggml.model", "llama")
	g.addStrings("tokenizer.ggml.tokens", append(tokens, "▁"))
	g.addInts("tokenizer.ggml.token_type", append(kinds, normal))
	g.addUint("tokenizer.ggml.eos_token_id", endToken)
}

func addWeights(g *gguf) {
	const width = LlamaDimensions
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(n int, spread float64) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(random.NormFloat64() * spread)
		}
		return values
	}
	ones := make([]float32, width)
	for i := range ones {
		ones[i] = 1
	}

	// The architecture has no bias in its output. So every token gets a large first
	// component, which passes through the layers and comes to about 8 when
	// normalised, and the output's first column then acts as the bias.
	embeddings, output := noise(width*vocabularySize, 0.05), noise(width*vocabularySize, 0.05)
	for token := range vocabularySize {
		embeddings[token*width] = 1
		output[token*width] = bias(token) / 8
	}
	g.addTensor("token_embd.weight", embeddings, width, vocabularySize)
	g.addTensor("output_norm.weight", ones, width)
	g.addTensor("output.weight", output, width, vocabularySize)
	for layer := range modelLayers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", layer, part) }
		g.addTensor(name("attn_norm"), ones, width)
		g.addTensor(name("ffn_norm"), ones, width)
		for _, part := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			g.addTensor(name(part), noise(width*width, 0.02), width, width)
		}
		g.addTensor(name("ffn_gate"), noise(width*modelHidden, 0.02), width, modelHidden)
		g.addTensor(name("ffn_up"), noise(width*modelHidden, 0.02), width, modelHidden)
		g.addTensor(name("ffn_down"), noise(width*modelHidden, 0.02), modelHidden, width)
	}
}

// bias is a token's logit. It makes the model write letters, and soon close a
// string, an object and its answer.
func bias(token int) float32 {
	b := token - firstByteToken
	switch {
	case token == endToken || b == '"':
		return 12
	case 'a' <= b && b <= 'z':
		return 10
	case b == '{' || b == '}' || b == '[' || b == ']' || b == ',' || b == ':':
		return 6
	}
	return 0
}
