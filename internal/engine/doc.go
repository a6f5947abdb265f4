// Package engine keeps a job in a SQLite file, the journal, and schedules its calls so that no answer is paid for
// twice. It knows nothing about models.
//
// Answers and rows are apart. An item is one request, found by its hash, with the outcome of its latest call. A
// [Job] is one result set: a list of rows that point at items, for one destination. Items outlive the rows that asked
// for them, which is why an edited input, another table or a return to earlier settings buys nothing twice.
//
//	untried ──► answered ──► marked, to be asked again; it keeps its answer meanwhile
//	  │ ▲  └──► dead letter
//	  ▼ │
//	retry queue
//
// [Job.Load] gives a job its rows. [Job.Execute] hands their items to an [Executor] in calls, and [Job.Remote] does so
// for a provider that answers later.
package engine
