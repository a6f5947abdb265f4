package provider

// The causes of failure. They are stored with dead letters and typed by users, so their spelling is fixed.
const (
	CauseRateLimit  = "rate-limit"
	CauseOverloaded = "overloaded"

	// Another attempt may work.
	CauseServerError   = "server-error"
	CauseTimeout       = "timeout"
	CauseConnection    = "connection"
	CauseEmptyReply    = "empty-reply"
	CauseBadReply      = "bad-reply"
	CauseInvalidOutput = "invalid-output" // the provider rejected the model's own output
	CauseInvalid       = "invalid-answer" // the answer is not what was asked for

	// The call cannot work as it is.
	CauseTooLarge   = "too-large"
	CauseTooLong    = "too-long"
	CauseCutOff     = "cut-off"
	CauseFiltered   = "filtered"
	CauseRefused    = "refused"
	CauseBadRequest = "bad-request"
	CauseNotFound   = "not-found"

	// No call can work.
	CauseBadKey       = "bad-key"
	CauseForbidden    = "forbidden"
	CauseNoCredit     = "no-credit"
	CauseSpendCap     = "spend-cap"
	CauseNoQuota      = "no-quota"
	CauseUnknownModel = "unknown-model"
	CauseWrongPath    = "wrong-path"
)
