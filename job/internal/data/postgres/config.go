// Package postgres connects to PostgreSQL with the URLs that people are given,
// and reads the rows of a query.
package postgres

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const connectTimeout = 10 * time.Second

// scheme also takes the name of a driver, as in SQLAlchemy's postgresql+psycopg://.
var scheme = regexp.MustCompile(`^postgres(ql)?(\+\w+)?://`)

// ErrURL reports a URL that cannot be parsed. It does not quote the URL, in
// which a broken password cannot always be found.
var ErrURL = errors.New("the PostgreSQL URL should look like postgres://user:password@host:5432/database")

// IsURL reports whether s is a PostgreSQL URL.
func IsURL(s string) bool { return scheme.MatchString(s) }

// Redact returns a URL without its user, password and parameters.
func Redact(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	rest, query, _ := strings.Cut(rest, "?")
	if strings.Contains(query, "@") {
		return scheme + "://" // Either the password holds a question mark, or a parameter holds an at sign.
	}
	return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
}

// A Server is a database that has been reached once.
type Server struct {
	// Config opens further connections.
	Config *pgx.ConnConfig
	// Setup is the SQL that each transaction starts with. It sets nothing
	// for the session, which a pooler such as PgBouncer shares among clients.
	Setup string
}

// Connect returns a first connection to a server.
//
// Hosted databases give URLs with parameters for other clients, such as
// pgbouncer=true. The driver hands all that it does not know to the server, so
// those that the server does not know either are left out.
func Connect(ctx context.Context, address string) (*pgx.Conn, Server, error) {
	server, err := parse(address)
	if err != nil {
		return nil, server, err
	}
	for {
		conn, err := pgx.ConnectConfig(ctx, server.Config)
		refusal, answered := errors.AsType[*pgconn.PgError](err)
		if !answered {
			return conn, server, err
		}
		name := refusedParameter(refusal, server.Config.RuntimeParams)
		if name == "" {
			// The server's word says more than the attempts before it, such as one with TLS.
			return nil, server, refusal
		}
		delete(server.Config.RuntimeParams, name)
	}
}

// otherClientsTLS gives our form of the parameters with which Prisma, JDBC and
// Node ask for encryption.
var otherClientsTLS = map[string]string{
	"sslmode=no-verify": "require", "ssl=no-verify": "require",
	"ssl=true": "require", "ssl=require": "require", "ssl=1": "require", "ssl=false": "prefer",
	"sslaccept=strict": "verify-full", "sslaccept=accept_invalid_certs": "require",
}

var sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}

func parse(address string) (Server, error) {
	base, query, _ := strings.Cut(scheme.ReplaceAllString(address, "postgres://"), "?")
	var parameters []string
	var mode, otherMode string
	for parameter := range strings.SplitSeq(query, "&") {
		switch {
		case otherClientsTLS[parameter] != "":
			otherMode = otherClientsTLS[parameter]
		case strings.HasPrefix(parameter, "sslmode="):
			mode = strings.TrimPrefix(parameter, "sslmode=")
		case parameter != "":
			parameters = append(parameters, parameter)
		}
	}
	if otherMode == "verify-full" || mode == "" {
		mode = otherMode
	}
	if mode != "" {
		parameters = append(parameters, "sslmode="+mode)
	}
	if len(parameters) > 0 {
		base += "?" + strings.Join(parameters, "&")
	}
	config, err := pgx.ParseConfig(base)
	if err != nil && mode != "" && !slices.Contains(sslModes, mode) {
		return Server{}, errors.New("the PostgreSQL URL's sslmode must be one of " + strings.Join(sslModes, ", "))
	}
	if err != nil {
		return Server{}, ErrURL
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// Named statements would not survive a pooler.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["client_encoding"] = "UTF8"

	// Values travel as text, which must not depend on the server's settings.
	setup := `SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = postgres; ` +
		`SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex`
	// Prisma and JDBC each have a parameter for the schema.
	if schema := cmp.Or(config.RuntimeParams["schema"], config.RuntimeParams["currentSchema"]); schema != "" {
		setup += "; SET LOCAL search_path = " + pgx.Identifier{schema}.Sanitize()
	}
	delete(config.RuntimeParams, "schema")
	delete(config.RuntimeParams, "currentSchema")
	return Server{Config: config, Setup: setup}, nil
}

var word = regexp.MustCompile(`[\w.-]+`)

// refusedParameter returns the parameter that a server or pooler did not know,
// or "". One that may be a misspelt demand for encryption is never returned.
func refusedParameter(refusal *pgconn.PgError, parameters map[string]string) string {
	const undefinedObject, protocolViolation = "42704", "08P01"
	if refusal.Code != undefinedObject && refusal.Code != protocolViolation {
		return ""
	}
	for _, name := range word.FindAllString(refusal.Message, -1) {
		_, given := parameters[name]
		if given && !strings.Contains(strings.ToLower(name), "ssl") {
			return name
		}
	}
	return ""
}

// Identify returns what tells the database and the schema at a URL from any other. A pooler may choose the database
// by the user's name. It contacts nothing.
func Identify(address string) (string, error) {
	server, err := parse(address)
	if err != nil {
		return "", err
	}
	c := server.Config
	_, schema, _ := strings.Cut(server.Setup, "search_path")
	place := fmt.Sprintf("%q", []string{
		c.Host, fmt.Sprint(c.Port), c.User, c.Database, schema, c.RuntimeParams["search_path"], c.RuntimeParams["options"],
	})
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(place))), nil
}
