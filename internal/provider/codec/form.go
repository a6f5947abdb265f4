package codec

// Structured is a way of asking for an answer that has fields.
type Structured string

// The ways of asking. The empty value starts with a schema, and may give way to the others.
const (
	BySchema Structured = "schema" // the server is given the JSON Schema to enforce
	ByJSON   Structured = "json"   // the server enforces JSON, and the prompt describes the fields
	ByPrompt Structured = "prompt" // only the prompt describes the fields
)

// A SchemaForm says how much of a schema is sent for the server to enforce.
type SchemaForm string

// The forms of a schema. The empty value is the provider's usual one.
const (
	BoundedSchema  SchemaForm = "bounded"  // closed objects, with bounds on numbers, texts and lists
	BareSchema     SchemaForm = "bare"     // closed objects, with the bounds moved to descriptions
	OriginalSchema SchemaForm = "original" // as the user wrote it, and not strict
)

// A Form is all that has been found out about the requests that a server accepts. Every form asks
// the same question. The zero value is the first to try.
type Form struct {
	Structured Structured `json:"structured,omitzero"`
	Schema     SchemaForm `json:"schema,omitzero"`

	// FullSchema adds the JSON Schema to an outline of the fields in the prompt.
	FullSchema bool `json:"full_schema,omitzero"`
	// PackSize, if set, makes the schema of a pack insist on that many rows. A small model ends the list early.
	PackSize int `json:"-"`
	// NoTemperature leaves out the temperature that [Settings.Greedy] would send.
	NoTemperature bool `json:"no_temperature,omitzero"`
	// CapName is the field of a chat request that holds the output cap, if it is not the provider's usual one.
	CapName string `json:"cap_name,omitzero"`
	// MaxCap is the largest cap that the model takes, or 0 if that is unknown. The caller keeps within it.
	MaxCap int `json:"max_cap,omitzero"`

	// NoCacheFields leaves out the fields that steer the provider's cache.
	NoCacheFields bool `json:"no_cache_fields,omitzero"`
	// NoSystem puts the system prompt at the start of the user's message.
	NoSystem bool `json:"no_system,omitzero"`
	// NoBase64 asks for embeddings as numbers.
	NoBase64 bool `json:"no_base64,omitzero"`
}
