package list

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/volley/volley/internal/fault"
)

const maxFields = 50

// Envelope is a JSON object with its list set aside.
type Envelope struct {
	// Fields holds every other member.
	Fields map[string]jsontext.Value
	// Start and End are the offsets of the list. They are equal when there is none.
	Start, End int64
}

// ScanJSON checks a whole JSON object, and finds the array under name without
// holding it. The other members may come before the array or after it.
func ScanJSON(from io.Reader, name string) (Envelope, error) {
	source := &rationed{Reader: from}
	decoder := jsontext.NewDecoder(source)
	envelope := Envelope{Fields: map[string]jsontext.Value{}}
	err := eachMember(decoder, func(member string) error {
		if member == name {
			return envelope.skipArray(decoder, source, name)
		}
		if len(envelope.Fields) == maxFields {
			return fault.Invalid.New("invalid_request", "the body has too many fields")
		}
		value, err := decoder.ReadValue()
		envelope.Fields[member] = value.Clone()
		return err
	})
	if err == nil {
		if _, err = decoder.ReadToken(); errors.Is(err, io.EOF) {
			return envelope, nil
		} else if err == nil {
			err = fault.Malformed.New("invalid_json", "the body has more after its JSON object")
		}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Envelope{}, fault.Malformed.New("invalid_json", "the body is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	} else if errors.Is(err, errNotObject) || errors.Is(err, io.EOF) {
		return Envelope{}, fault.Malformed.New("invalid_json", "the body must be a JSON object")
	}
	return Envelope{}, err
}

func (e *Envelope) skipArray(decoder *jsontext.Decoder, source *rationed, name string) error {
	if token, err := decoder.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '[' {
		return fault.Invalid.New("invalid_request", "%s must be an array", name)
	}
	e.Start = decoder.InputOffset() - 1
	for decoder.PeekKind() != ']' {
		if _, err := decoder.ReadValue(); err != nil {
			return err
		}
		source.nextRow()
	}
	_, err := decoder.ReadToken()
	e.End = decoder.InputOffset()
	return err
}

// JSON reads an array that [ScanJSON] has checked. Each element is
// {"phone": …, "vars": {…}}, or a number alone.
func JSON(array io.Reader) Reader {
	return func(variables []string) Rows {
		values := make([]string, len(variables))
		return eachElement(array, func(decoder *jsontext.Decoder, row *Row) error {
			clear(values)
			row.Values = values
			return readRecipient(decoder, variables, row)
		})
	}
}

// WholeJSON is [JSON] for all that each element says. The members of vars or attributes stand beside
// its own, those of another object get its name before theirs, and an array's texts are joined by commas.
func WholeJSON(array io.Reader) Rows {
	return eachElement(array, func(decoder *jsontext.Decoder, row *Row) error {
		if decoder.PeekKind() != '{' {
			return readText(decoder, &row.Phone, row)
		}
		readValue := func(name string) error {
			texts, err := readTexts(decoder, row)
			row.Names, row.Values = append(row.Names, name), append(row.Values, strings.Join(texts, ","))
			return err
		}
		return eachMember(decoder, func(member string) error {
			switch {
			case member == "phone":
				return readText(decoder, &row.Phone, row)
			case decoder.PeekKind() == '{':
				return eachMember(decoder, func(name string) error {
					if member != "vars" && member != "attributes" {
						name = member + "_" + name
					}
					return readValue(name)
				})
			}
			return readValue(member)
		})
	})
}

func eachElement(array io.Reader, read func(*jsontext.Decoder, *Row) error) Rows {
	return Yielding(func(yield func(Row) bool) error {
		decoder := jsontext.NewDecoder(array, jsontext.AllowDuplicateNames(true)) // only to skip a second check
		if _, err := decoder.ReadToken(); err != nil {
			return err
		}
		var row Row
		for line := 1; decoder.PeekKind() != ']'; line++ {
			row = Row{Line: line}
			if err := read(decoder, &row); err != nil || !yield(row) {
				return err
			}
		}
		return nil
	})
}

// readTexts reads one text, or an array of them.
func readTexts(decoder *jsontext.Decoder, row *Row) ([]string, error) {
	if decoder.PeekKind() != '[' {
		texts := []string{""}
		return texts, readText(decoder, &texts[0], row)
	}
	var texts []string
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != ']' {
		texts = append(texts, "")
		err = readText(decoder, &texts[len(texts)-1], row)
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return texts, err
}

func readRecipient(decoder *jsontext.Decoder, variables []string, row *Row) error {
	if decoder.PeekKind() != '{' {
		return readText(decoder, &row.Phone, row)
	}
	return eachMember(decoder, func(member string) error {
		if member == "phone" {
			return readText(decoder, &row.Phone, row)
		}
		if member != "vars" || decoder.PeekKind() != '{' {
			return decoder.SkipValue()
		}
		return eachMember(decoder, func(name string) error {
			if i := variableNamed(name, variables, row.Values); i >= 0 {
				return readText(decoder, &row.Values[i], row)
			}
			return decoder.SkipValue()
		})
	})
}

// readText reads a string, or a number or a boolean as it is spelled.
func readText(decoder *jsontext.Decoder, into *string, row *Row) error {
	switch decoder.PeekKind() {
	case '{', '[':
		row.Problem = &Problem{ReasonMalformedRow, "a phone or a variable is an object or an array, not text"}
		return decoder.SkipValue()
	case 'n':
		return decoder.SkipValue()
	default:
		token, err := decoder.ReadToken()
		if err == nil {
			*into = token.String()
		}
		return err
	}
}

var errNotObject = errors.New("not an object")

// eachMember reads an object. read must consume the member's value.
func eachMember(decoder *jsontext.Decoder, read func(name string) error) error {
	if token, err := decoder.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return errNotObject
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := read(token.String()); err != nil {
			return err
		}
	}
}
