package job

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/job/internal/data/formats"
)

// A Setting describes a field of a [Spec], as its tag has it.
type Setting struct {
	// Name is its key in a job file, and its flag.
	Name string
	// Group is the heading under which it stands. Help names its value in backquotes.
	Group, Help string
	// IsList is set if it takes several values, and IsSwitch if it is on or off.
	IsList, IsSwitch bool
	// IsFixed is set if it says what the job is, so that a retry cannot change it.
	IsFixed bool
	// IsSecret is set if it may hold or name a secret. A retry may then have to be given it again.
	IsSecret bool
	// HasVariable is set if the command also takes it from a variable, such as SLUICE_LIMIT.
	HasVariable bool

	index int
	// is has any of these words:
	//
	//	path      it is relative to the job file
	//	filled    it may not be empty
	//	positive  it must be above 0
	//	commas    its values are separated by commas
	//	shaping   it shapes the answers
	//	input     it is about the job's rows
	//	per-run   it is not recorded
	//	variable  the command also takes it from a variable
	is []string
	// needs lists the settings of which it needs one.
	needs []string
	// not lists those that it cannot be used with.
	not []string
	// secret tells [writesOutSecret] how to find a secret in its value.
	secret string
}

// Settings lists the settings of a [Spec], in the order of their fields.
func Settings() []Setting { return slices.Clone(specSettings()) }

var (
	specSettings   = sync.OnceValue(readSettings[Spec])
	targetSettings = sync.OnceValue(readSettings[Target])
)

func readSettings[T Spec | Target]() (all []Setting) {
	lists := strings.NewReplacer("{providers}", providerNames(),
		"{inputs}", formats.InputNames(), "{outputs}", formats.OutputExtensions())
	group := ""
	for field := range reflect.TypeFor[T]().Fields() {
		words := func(key string) []string { return strings.Fields(strings.ReplaceAll(field.Tag.Get(key), ",", " ")) }
		group = cmp.Or(field.Tag.Get("group"), group)
		s := Setting{
			Name: words("json")[0], Group: group,
			Help:   strings.Replace(lists.Replace(field.Tag.Get("help")), "'", "`", 2), // A tag cannot hold a backquote.
			IsList: field.Type.Kind() == reflect.Slice, IsSwitch: field.Type.Kind() == reflect.Bool,
			index: field.Index[0], is: words("is"), needs: words("needs"), not: words("not"), secret: field.Tag.Get("secret"),
		}
		s.IsFixed, s.IsSecret, s.HasVariable = s.has("shaping") || s.has("input"), s.secret != "", s.has("variable")
		all = append(all, s)
	}
	return all
}

func (s Setting) has(word string) bool { return slices.Contains(s.is, word) }

func (s Setting) in(spec *Spec) reflect.Value { return reflect.ValueOf(spec).Elem().Field(s.index) }

// changedSettings lists those in which two Specs differ.
func changedSettings(a, b *Spec) []Setting {
	return slices.DeleteFunc(Settings(), func(s Setting) bool {
		return reflect.DeepEqual(s.in(a).Interface(), s.in(b).Interface())
	})
}

// findSetting returns a setting of a Spec or a Target, and its field.
func findSetting[T Spec | Target](of *T, name string) (s Setting, field reflect.Value, found bool) {
	all := specSettings()
	if reflect.TypeFor[T]() == reflect.TypeFor[Target]() {
		all = targetSettings()
	}
	i := slices.IndexFunc(all, func(s Setting) bool { return s.Name == name })
	if i < 0 {
		return s, field, false
	}
	return all[i], reflect.ValueOf(of).Elem().Field(all[i].index), true
}

// Has reports whether the setting of a name is given.
func (s *Spec) Has(name string) bool {
	_, field, found := findSetting(s, name)
	return found && !field.IsZero()
}

// Set replaces the setting of a name, such as "max-tokens", by what its text says. A list takes one text for
// each of its values. Job files and the command's flags fill a Spec in this way, so they mean the same.
func (s *Spec) Set(name string, texts ...string) error { return set(s, name, texts) }

func set[T Spec | Target](of *T, name string, texts []string) error {
	s, field, found := findSetting(of, name)
	switch {
	case !found:
		return invalidf("there is no setting named %q", name)
	case !s.IsList && len(texts) != 1:
		return invalidf("`%s` takes one value, not a list", name)
	case s.has("commas"):
		texts = strings.Split(strings.Join(texts, ","), ",")
	}
	field.SetZero()
	for _, text := range texts {
		err := parseInto(field.Addr().Interface(), text)
		switch {
		case errors.As(err, new(*sluice.LimitError)):
			return invalid(err)
		case err != nil && s.IsSecret:
			return invalidf("`%s` takes %v", name, err)
		case err != nil:
			return invalidf("`%s` takes %v, not %q", name, err, text)
		case s.has("positive") && field.Int() <= 0:
			return invalidf("`%s` must be more than 0", name)
		case s.has("filled") && strings.TrimSpace(text) == "":
			return invalidf("`%s` is empty", name)
		}
	}
	return nil
}

// parseInto sets a field, or adds to one that is a list. Its error says what the text should have been.
func parseInto(field any, text string) (err error) {
	form := ""
	switch to := field.(type) {
	case *string:
		*to = text
	case *[]string:
		*to = append(*to, text)
	case *bool:
		*to, err = strconv.ParseBool(text)
		form = "true or false"
	case *int:
		*to, err = strconv.Atoi(text)
		form = "a whole number"
	case **int:
		*to = new(int)
		return parseInto(*to, text)
	case **float64:
		*to = new(float64)
		**to, err = strconv.ParseFloat(text, 64)
		form = "a plain number, such as 5 or 0.25"
	case *time.Duration:
		*to, err = time.ParseDuration(text)
		form = "a time with its unit, such as 30s or 2h"
	case *Pack:
		*to, err = parsePack(text)
	case *Budget:
		*to, err = parseBudget(text)
	case *[]sluice.Limit:
		limit, err := sluice.ParseLimit(text)
		*to = append(*to, limit)
		return err
	case *[]Target:
		target, err := parseTarget(text)
		*to = append(*to, target)
		return err
	default:
		panic(fmt.Sprintf("job: a setting has the type %T", field))
	}
	if err != nil && form != "" {
		return errors.New(form)
	}
	return err
}
