package codec

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

type tagPair struct{ open, close string }

// thoughtTags enclose the thoughts that reasoning models put before their answer. People ask for some of
// these in their prompts too, but hardly for the first.
var thoughtTags = []tagPair{
	{"<think>", "</think>"},
	{"<thinking>", "</thinking>"},
	{"<thought>", "</thought>"},
	{"<reasoning>", "</reasoning>"},
	{"<seed:think>", "</seed:think>"},
	{"[THINK]", "[/THINK]"},
	{"◁think▷", "◁/think▷"},
}

var (
	// answerStart matches what follows a closing tag that ends thoughts, as opposed to one that a sentence mentions.
	answerStart = regexp.MustCompile("^(?:[ \t]*(?:[\r\n{]|```)|[\\pL\\pN\\[*#])")

	// In the Harmony format of gpt-oss, a reply is a series of messages, and the answer is on the final channel.
	harmonyStart = regexp.MustCompile(`^\s*(?:<\|start\|>assistant)?<\|channel\|>`)
	harmonyFinal = regexp.MustCompile(`(?s)<\|channel\|>final.*?<\|message\|>(.*?)(?:<\|(?:return|end)\|>\s*)?$`)
)

// dropThoughts removes the thoughts from the start of the text. A tag that the prompt names was asked for,
// and stays, unless it is the first of all.
func (a *Answer) dropThoughts(tags []tagPair, prompt ...string) {
	if harmonyStart.MatchString(a.Text) {
		final := harmonyFinal.FindStringSubmatch(a.Text)
		a.OnlyThoughts = final == nil
		if final == nil {
			a.splitThoughts(a.Text, "")
		} else {
			a.splitThoughts(strings.TrimSuffix(a.Text, final[0]), final[1])
		}
		return
	}
	for _, tag := range tags {
		names := func(text string) bool { return strings.Contains(text, tag.open) || strings.Contains(text, tag.close) }
		rest, opened := strings.CutPrefix(trimStart(a.Text), tag.open)
		if !opened && tag == thoughtTags[0] {
			answer, found := afterUnopened(a.Text, tag)
			if found && !slices.ContainsFunc(prompt, names) {
				thoughts := strings.TrimSpace(strings.TrimSuffix(a.Text, answer))
				a.splitThoughts(strings.TrimSuffix(thoughts, tag.close), answer)
			}
		}
		if !opened || tag != thoughtTags[0] && slices.ContainsFunc(prompt, names) {
			continue
		}
		thoughts, answer, closed := strings.Cut(rest, tag.close)
		a.splitThoughts(thoughts, trimStart(answer))
		a.OnlyThoughts = !closed
	}
}

func (a *Answer) splitThoughts(thoughts, text string) {
	a.Thoughts, a.Text = paragraphs(a.Thoughts, strings.TrimSpace(thoughts)), text
}

// afterUnopened returns what follows thoughts that have only a closing tag. Some chat templates end in the opening
// one, so that the reply lacks it. In a text that is JSON as a whole, the tag is part of a string.
func afterUnopened(text string, tag tagPair) (answer string, found bool) {
	for rest := text; ; {
		before, after, closed := strings.Cut(rest, tag.close)
		if !closed || strings.Contains(before, tag.open) {
			return "", false
		}
		if answerStart.MatchString(after) {
			return trimStart(after), !gjson.Valid(text)
		}
		rest = after
	}
}

func trimStart(text string) string { return strings.TrimLeftFunc(text, unicode.IsSpace) }
