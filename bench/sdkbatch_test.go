package bench

import (
	"bufio"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/sluicetest"
)

// These tests check the simulator's Batch APIs with clients that we did not write.

const simulatorURL = "http://provider.test"

// slowBatches expire with three quarters of their requests done.
var slowBatches = sluicetest.Batches{Duration: 32 * time.Hour, PageSize: 2}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSDKOfOpenAIRunsBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{Dialect: sluicetest.OpenAI, Key: sdkKey, Batches: &slowBatches})
		ctx, client := t.Context(), openAIClient(&http.Client{Transport: provider}, simulatorURL)
		var lines strings.Builder
		for i := range 8 {
			body := must(chatParams(fmt.Sprint("q", i), 200).MarshalJSON())
			const line = `{"custom_id":"q%d","method":"POST","url":"/v1/chat/completions","body":%s}` + "\n"
			fmt.Fprintf(&lines, line, i, body)
		}
		input := must(client.Files.New(ctx, openai.FileNewParams{
			File: openai.File(strings.NewReader(lines.String()), "in.jsonl", "application/jsonl"), Purpose: "batch",
		}))
		var ids []string
		for i := range 5 {
			ids = append(ids, must(client.Batches.New(ctx, openai.BatchNewParams{
				InputFileID: input.ID, Endpoint: "/v1/chat/completions", CompletionWindow: "24h",
				Metadata: map[string]string{"n": fmt.Sprint(i)},
			})).ID)
		}
		var listed strings.Builder
		for pager := client.Batches.ListAutoPaging(ctx, openai.BatchListParams{}); pager.Next(); {
			listed.WriteString(pager.Current().Metadata["n"])
		}
		if listed.String() != "43210" {
			t.Errorf("listed %q, want all five, newest first", listed.String())
		}
		time.Sleep(8 * time.Hour)
		must(client.Batches.Cancel(ctx, ids[0]))
		time.Sleep(16 * time.Hour)

		for i, want := range []string{"cancelled 2 6", "expired 6 2"} {
			batch := must(client.Batches.Get(ctx, ids[i]))
			got := fmt.Sprint(batch.Status, " ", batch.RequestCounts.Completed, batch.RequestCounts.Failed)
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			resp, err := client.Files.Content(ctx, batch.OutputFileID)
			if err != nil {
				t.Fatal(err)
			}
			var answers int64
			for scanner := bufio.NewScanner(resp.Body); scanner.Scan(); answers++ {
				line := gjson.Parse(scanner.Text())
				var reply openai.ChatCompletion
				err := reply.UnmarshalJSON([]byte(line.Get("response.body").Raw))
				if err != nil || reply.Choices[0].Message.Content != provider.Answer(line.Get("custom_id").Str) {
					t.Errorf("wrong answer in %s: %v", line.Raw, err)
				}
			}
			resp.Body.Close()
			if answers != batch.RequestCounts.Completed {
				t.Errorf("%d answers in the file, and %d in the counts", answers, batch.RequestCounts.Completed)
			}
		}

		var files []string
		for pager := client.Files.ListAutoPaging(ctx, openai.FileListParams{}); pager.Next(); {
			files = append(files, pager.Current().ID)
		}
		for _, id := range files {
			must(client.Files.Delete(ctx, id))
		}
		if got := provider.BatchStats(); len(files) != 11 || got != (sluicetest.BatchStats{Created: 5}) {
			t.Errorf("after deleting %d files: %+v", len(files), got)
		}
	})
}

func TestSDKOfAnthropicRunsBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := sluicetest.New(sluicetest.Config{Dialect: sluicetest.Anthropic, Key: sdkKey, Batches: &slowBatches})
		client := anthropic.NewClient(anthropicoption.WithHTTPClient(&http.Client{Transport: provider}),
			anthropicoption.WithBaseURL(simulatorURL), anthropicoption.WithAPIKey(sdkKey))
		ctx, batches := t.Context(), client.Messages.Batches
		var params anthropic.MessageBatchNewParams
		for i := range 8 {
			prompt := fmt.Sprint("q", i)
			params.Requests = append(params.Requests, anthropic.MessageBatchNewParamsRequest{
				CustomID: prompt,
				Params: anthropic.MessageBatchNewParamsRequestParams{
					Model: model, MaxTokens: 200, Messages: messageParams(prompt).Messages,
				},
			})
		}
		for range 5 {
			must(batches.New(ctx, params))
		}
		var ids []string
		for pager := batches.ListAutoPaging(ctx, anthropic.MessageBatchListParams{}); pager.Next(); {
			ids = append(ids, pager.Current().ID)
		}
		time.Sleep(8 * time.Hour)
		counts := must(batches.Cancel(ctx, ids[0], anthropic.MessageBatchCancelParams{})).RequestCounts
		if counts.Processing != 8 {
			t.Errorf("the counts moved before the end: %s", counts.RawJSON())
		}
		time.Sleep(16 * time.Hour)

		for i, want := range []map[string]int{{"succeeded": 2, "canceled": 6}, {"succeeded": 6, "expired": 2}} {
			batch := must(batches.Get(ctx, ids[i], anthropic.MessageBatchGetParams{}))
			if batch.ProcessingStatus != "ended" || batch.EndedAt.IsZero() {
				t.Errorf("has not ended: %s", batch.RawJSON())
			}
			got := map[string]int{}
			stream := batches.ResultsStreaming(ctx, ids[i], anthropic.MessageBatchResultsParams{})
			for stream.Next() {
				line := stream.Current()
				got[line.Result.Type]++
				content := line.Result.Message.Content
				if line.Result.Type == "succeeded" && content[0].Text != provider.Answer(line.CustomID) {
					t.Errorf("wrong answer in %s", line.RawJSON())
				}
			}
			if stream.Err() != nil || !maps.Equal(got, want) {
				t.Errorf("got %v and %v, want %v", got, stream.Err(), want)
			}
		}
		for _, id := range ids {
			must(batches.Delete(ctx, id, anthropic.MessageBatchDeleteParams{}))
		}
		if got := provider.BatchStats(); got != (sluicetest.BatchStats{Created: 5}) {
			t.Errorf("after deleting %d batches: %+v", len(ids), got)
		}
	})
}
