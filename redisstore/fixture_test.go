package redisstore

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limiter/quota"
	"github.com/sluice/sluice/internal/testkit/storetest"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A fixture has a line for each element of the account's list.
func TestKeepsTheSpendAndPausesOfEveryVersion(t *testing.T) {
	t.Parallel()
	for v := 1; v <= quota.Version; v++ {
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			text, err := os.ReadFile(fmt.Sprintf("testdata/v%d-levels.hex", v))
			if err != nil {
				t.Fatal(err)
			}
			store := reader(t, testserver.StartRedis(t).URL).Store.(*Store)
			lines := strings.Fields(string(text))
			push := store.client.B().Rpush().Key(keyPrefix + storetest.FixtureAccount).Element()
			for i, line := range lines {
				element, err := hex.DecodeString(line)
				if err != nil {
					t.Fatal(err)
				}
				if i == len(lines)-1 { // The last record says what the server's clock read then.
					clock := time.Now().Add(-storetest.FixtureAge).UnixMicro()
					binary.BigEndian.PutUint64(element[16:], math.Float64bits(float64(clock)))
				}
				push = push.Element(string(element))
			}
			if err := store.client.Do(t.Context(), push.Build()).Error(); err != nil {
				t.Fatal(err)
			}
			storetest.WantFixture(t, store)
		})
	}
}
