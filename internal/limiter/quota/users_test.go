package quota

import (
	"strconv"
	"testing"
)

func TestUserTableKeepsUsersApartAsItGrowsAndShrinks(t *testing.T) {
	const users = 50_000
	var table userTable
	for i := range int64(users) {
		name := strconv.FormatInt(i, 10)
		if table.find(name) != nil {
			t.Fatalf("user %s was found before being added", name)
		}
		table.add(name, meter{sum: i % 2 * i}) // Those with even numbers are idle.
	}
	table.dropIdle()
	for i := range int64(users) {
		m := table.find(strconv.FormatInt(i, 10))
		if idle := i%2 == 0; idle != (m == nil) || !idle && m.sum != i {
			t.Fatalf("user %d has the meter %+v", i, m)
		}
	}
}
