package codec

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/provider"
)

// mediaRules are what a provider documents about images and PDFs. A limit of 0 is not checked.
type mediaRules struct {
	refused      []string // types that it does not take
	documentURLs bool     // a PDF goes in a document_url part
	imageBytes   int
	imageSide    int
	pdfBytes     int
	pdfPages     int

	patch       int // the side in pixels of the square that makes one token; 0 if every image costs imageTokens
	imageTokens int // the most for one image, since a larger one is scaled down
	pageTokens  int // the usual cost of a page
}

const megabyte = 1_000_000

var (
	// OpenAI counts 1.2 tokens for 32 pixels square.
	openAIMedia    = mediaRules{pdfBytes: 50 * megabyte, patch: 29, imageTokens: 3000}
	azureMedia     = mediaRules{refused: []string{provider.MIMEPDF}, patch: 29, imageTokens: 3000}
	anthropicMedia = mediaRules{
		// A request holds 32 MB and an image 10 MiB, of which base64 wastes a quarter.
		imageBytes: 10 << 20 * 3 / 4, imageSide: 8000, pdfBytes: 24 * megabyte, pdfPages: 600,
		patch: 28, imageTokens: 4784,
	}
	geminiMedia = mediaRules{
		refused: []string{provider.MIMEGIF}, imageBytes: 75 * megabyte, pdfBytes: 50 * megabyte, pdfPages: 1000,
		imageTokens: 1120, pageTokens: 560,
	}
	groqMedia    = mediaRules{refused: []string{provider.MIMEPDF}, imageBytes: 20 * megabyte, imageTokens: 2048}
	mistralMedia = mediaRules{
		documentURLs: true, imageBytes: 10 * megabyte, pdfBytes: 50 * megabyte, pdfPages: 1000,
		patch: 28, imageTokens: 3025,
	}
	imagesOnly = mediaRules{refused: []string{provider.MIMEPDF}}
)

const (
	// Where a provider documents nothing, an image is taken to cost what it does on Anthropic.
	usualPatch       = 28
	usualImageTokens = 4784

	// A page is read both as text and as an image. A dense one has three times the usual tokens.
	usualPageTokens = 2500
	mostPageTokens  = 8000

	// Older models cut an image into tiles of 512 pixels or more, and some count the whole image as well.
	tileSide   = 512
	tileTokens = 258
	// GPT-4o mini counts 33 times the tokens of other models, so that an image costs as much as on GPT-4o.
	miniTileTokens = 5667
	mostMiniTiles  = 9
	// mostSquares is far above any picture, and keeps products from overflowing.
	mostSquares = 100_000
	// OpenAI was seen to hold leastWorstTokens for an image, whatever its size.
	leastWorstTokens = 765
)

// tokens returns what a medium probably costs, and the most that it can cost.
func (r mediaRules) tokens(m provider.Medium, model string) (estimate, most int) {
	mini := strings.Contains(model, "gpt-4o-mini")
	if m.MIME == provider.MIMEPDF {
		perPage := mostPageTokens
		if mini {
			perPage += mostMiniTiles * miniTileTokens
		}
		return m.Pages * cmp.Or(r.pageTokens, usualPageTokens), m.Pages * perPage
	}
	squares := func(side int) int {
		n := math.Ceil(float64(m.Width)/float64(side)) * math.Ceil(float64(m.Height)/float64(side))
		return int(min(n, mostSquares))
	}
	if mini {
		tiles := min(squares(tileSide)+1, mostMiniTiles)
		return tiles * miniTileTokens, mostMiniTiles * miniTileTokens
	}
	if r.imageTokens == 0 {
		r.patch, r.imageTokens = usualPatch, usualImageTokens
	}
	estimate = r.imageTokens
	if r.patch > 0 {
		estimate = min(squares(r.patch), r.imageTokens)
	}
	// Small models count up to 2.5 tokens a patch, and some models never scale an image down.
	return estimate, max(estimate*5/2, (squares(tileSide)+1)*tileTokens, leastWorstTokens)
}

// MediumTokens returns the tokens that a medium probably costs, and the most that it can cost. It returns a
// [*MediumError] if the provider does not take the medium.
func (c *Codec) MediumTokens(m provider.Medium) (estimate, most int, err error) {
	rules := c.server.media
	fail := func(cause, format string, args ...any) (int, int, error) {
		return 0, 0, &provider.MediumError{Name: m.Name, Cause: cause, Problem: fmt.Sprintf(format, args...)}
	}
	maxBytes := rules.imageBytes
	if m.MIME == provider.MIMEPDF {
		maxBytes = rules.pdfBytes
	}
	switch name := c.call.Provider.Name; {
	case c.settings.Embed:
		return fail(provider.CauseBadRequest, "cannot be embedded: only text can")
	case slices.Contains(rules.refused, m.MIME):
		return fail(provider.CauseBadRequest, "is of the type %s, which %s does not take", m.MIME, name)
	case maxBytes > 0 && len(m.Data) > maxBytes:
		return fail(provider.CauseTooLarge, "is larger than the %.3g MB that %s takes", float64(maxBytes)/megabyte, name)
	case rules.imageSide > 0 && max(m.Width, m.Height) > rules.imageSide:
		return fail(provider.CauseTooLarge, "is %d by %d pixels, and %s takes %d a side",
			m.Width, m.Height, name, rules.imageSide)
	case rules.pdfPages > 0 && m.Pages > rules.pdfPages:
		return fail(provider.CauseTooLarge, "has %d pages, and %s takes %d", m.Pages, name, rules.pdfPages)
	}
	estimate, most = rules.tokens(m, c.settings.Model)
	return estimate, most, nil
}
