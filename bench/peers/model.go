package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/sluicetest"
)

var (
	rowPattern = regexp.MustCompile(`Review (\d+):`)
	// Sluice and Ondine put an id before each row of a pack.
	idPattern = regexp.MustCompile(`\{"id":("\w+"|\d+),`)
)

// reply answers the rows that a call holds, in the form that its client asks for, and never makes a mistake. It
// returns no text for a call without rows, such as a client's check of the server.
func (j *job) reply(call sluicetest.Call) string {
	var answers []string
	for _, match := range rowPattern.FindAllStringSubmatch(call.Prompt, -1) {
		row, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
		answers = append(answers, j.answer(row))
	}
	if len(answers) == 0 {
		return ""
	}
	schema := schemaOf(call.Body)
	ids := idPattern.FindAllStringSubmatch(call.Prompt, -1)
	list := func(format string, item func(i int) string) string {
		items := make([]string, len(answers))
		for i := range items {
			items[i] = item(i)
		}
		return fmt.Sprintf(format, strings.Join(items, ","))
	}
	switch {
	case schema.Get("properties.results").Exists(): // DocETL matches by position.
		return list(`{"results":[%s]}`, func(i int) string { return "{" + j.member(answers[i]) + "}" })
	case schema.Get("properties.items").Exists() && len(ids) == len(answers): // Ondine
		return list(`{"items":[%s]}`, func(i int) string { return `{"id":` + ids[i][1] + "," + j.member(answers[i]) + "}" })
	case len(ids) == len(answers): // Sluice
		return list(`{"rows":[%s]}`, func(i int) string {
			answer := strconv.Quote(answers[i])
			if j.hasLabels() {
				answer = "{" + j.member(answers[i]) + "}"
			}
			return `{"id":` + ids[i][1] + `,"answer":` + answer + "}"
		})
	case strings.Contains(call.Body, "```json") && !schema.Exists(): // Data Designer
		return "```json\n{" + j.member(answers[0]) + "}\n```"
	case j.hasLabels() || schema.Exists():
		return "{" + j.member(answers[0]) + "}"
	default:
		return answers[0]
	}
}

// member returns an answer as a member of a JSON object.
func (j *job) member(answer string) string {
	if j.hasLabels() {
		return `"label":` + strconv.Quote(answer)
	}
	return `"answer":` + strconv.Quote(answer)
}

// schemaOf returns the schema of a request's structured output or of its tool, if it has one.
func schemaOf(body string) gjson.Result {
	paths := []string{"response_format.json_schema.schema", "text.format.schema", "tools.0.function.parameters"}
	for _, path := range paths {
		if schema := gjson.Get(body, path); schema.Exists() {
			return schema
		}
	}
	return gjson.Result{}
}
