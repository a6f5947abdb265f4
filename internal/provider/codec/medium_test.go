package codec

import (
	"errors"
	"testing"

	"github.com/sluice/sluice/internal/provider"
)

func TestMediaFollowTheTextInEachFormat(t *testing.T) {
	r := Request{Text: "b", Media: []provider.Medium{
		{MIME: provider.MIMEPNG, Data: []byte("i")}, {MIME: provider.MIMEPDF, Data: []byte("d")},
	}}
	const (
		text  = `{"type":"text","text":"ab"}`
		image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,aQ=="}}`
		pdf   = `"data:application/pdf;base64,ZA=="`
	)
	for p, want := range map[*provider.Provider]string{
		openAI:  `[` + text + `,` + image + `,{"type":"file","file":{"filename":"document.pdf","file_data":` + pdf + `}}]`,
		mistral: `[` + text + `,` + image + `,{"type":"document_url","document_url":` + pdf + `}]`,
		anthropic: `[` + text + `,{"type":"image","source":{"type":"base64","media_type":"image/png","data":"aQ=="}},
			{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"ZA=="}}]`,
		gemini: `[{"text":"ab"},{"inlineData":{"mimeType":"image/png","data":"aQ=="}},
			{"inlineData":{"mimeType":"application/pdf","data":"ZA=="}}]`,
	} {
		checkBody(t, codecFor(t, p, Settings{Shared: "a"}).Encode(r), "[messages.0.content,contents.0.parts].0", want)
	}
}

func TestMediaCostByPixelsAndPages(t *testing.T) {
	picture := func(side int) provider.Medium {
		return provider.Medium{MIME: provider.MIMEPNG, Width: side, Height: side}
	}
	for _, tt := range []struct {
		p        *provider.Provider
		m        provider.Medium
		estimate int
		cause    string
	}{
		{anthropic, picture(280), 100, ""},
		{anthropic, picture(8000), 4784, ""},
		{anthropic, picture(8001), 0, provider.CauseTooLarge},
		{anthropic, provider.Medium{MIME: provider.MIMEPDF, Pages: 601}, 0, provider.CauseTooLarge},
		{anthropic, provider.Medium{MIME: provider.MIMEPNG, Data: make([]byte, 8<<20)}, 0, provider.CauseTooLarge},
		{azure, provider.Medium{MIME: provider.MIMEPDF, Pages: 1}, 0, provider.CauseBadRequest},
		{gemini, picture(10), 1120, ""},
		{gemini, provider.Medium{MIME: provider.MIMEPDF, Pages: 10}, 5600, ""},
		{groq, provider.Medium{MIME: provider.MIMEPDF, Pages: 1}, 0, provider.CauseBadRequest},
		{mistral, provider.Medium{MIME: provider.MIMEPNG, Data: make([]byte, 10*megabyte+1)}, 0, provider.CauseTooLarge},
	} {
		estimate, most, err := codecFor(t, tt.p, Settings{}).MediumTokens(tt.m)
		cause := ""
		if problem, ok := errors.AsType[*provider.MediumError](err); ok {
			cause = problem.Cause
		}
		if estimate != tt.estimate || most < estimate || cause != tt.cause {
			t.Errorf("%s, %s: got %d to %d, %v", tt.p.Name, tt.m.MIME, estimate, most, err)
		}
	}
}
