package redisstore_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/redisstore"
)

// All copies of this program, on any machine, together make 100 calls a second.
func Example() {
	store, err := redisstore.Open(os.Getenv("REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	lim, err := sluice.New(sluice.Config{
		Limits:  []sluice.Limit{{N: 100, Per: time.Second}},
		Store:   store,
		Account: "search",
	})
	if err != nil {
		panic(err)
	}
	defer lim.Close()

	for lim.Wait(context.Background(), sluice.Request{}) == nil {
		log.Print("make a call")
	}
}
