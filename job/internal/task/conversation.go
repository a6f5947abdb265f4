package task

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/data/table"
)

// roles has the usual names of each.
var roles = map[string]string{
	"system": codec.System, "developer": codec.System, "user": codec.User, "human": codec.User,
	"assistant": codec.Assistant, "model": codec.Assistant,
}

// Turns returns the earlier turns of a row that has been loaded, and its text after [Task.SharedText].
func (t *Task) Turns(values []string) (history []codec.Turn, text string) {
	history, text, _ = t.conversation(values) // A row whose conversation is faulty has no values.
	return history, text[len(t.SharedText()):]
}

// conversation returns the turns that a row sends before its last, and the text of that. Without a column of
// messages there are none.
func (t *Task) conversation(values []string) (history []codec.Turn, last string, err error) {
	last = t.text.fill(values)
	if t.Messages == "" {
		return nil, last, nil
	}
	history, err = parseTurns(values[0])
	if err == nil && t.Prompt == "" {
		if len(history) == 0 || history[len(history)-1].Role != codec.User {
			err = errors.New("it does not end with a turn of the user, and there is no prompt to follow it")
		} else {
			history, last = history[:len(history)-1], history[len(history)-1].Text
		}
	}
	if err != nil {
		return nil, "", fmt.Errorf("the conversation in %.60q cannot be sent: %w", t.Messages, err)
	}
	return history, last, nil
}

func parseTurns(value string) (turns []codec.Turn, err error) {
	list := gjson.Parse(value)
	if strings.HasPrefix(value, "[{'") {
		return nil, errors.New("it is in Python's notation, as to_csv writes a list; save it as JSON Lines or Parquet")
	}
	if strings.TrimSpace(value) != "" && (!list.IsArray() || !table.ValidJSON(value)) {
		return nil, errors.New("it is not a JSON list of role and content")
	}
	for i, message := range list.Array() {
		role, content := message.Get("role"), message.Get("content")
		turn := codec.Turn{Role: roles[strings.ToLower(role.Str)]}
		switch {
		case !role.Exists() || !content.Exists():
			return nil, fmt.Errorf("its turn %d lacks a role or a content", i+1)
		case turn.Role == "":
			return nil, fmt.Errorf("its turn %d has the role %.30q, and not system, user or assistant", i+1, role.String())
		case content.Type == gjson.Null || len(message.Get("tool_calls").Array()) > 0:
			return nil, fmt.Errorf("its turn %d is not text", i+1)
		}
		for _, part := range content.Array() { // A text is its own only part.
			text := cmp.Or(part.Str, part.Get("text").Str)
			if part.Type != gjson.String && part.Get("text").Type != gjson.String {
				return nil, fmt.Errorf("its turn %d has a part that is not text", i+1)
			}
			turn.Text += text
		}
		turns = append(turns, turn)
	}
	return turns, nil
}
