package batch

import (
	"iter"
	"strings"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
)

var errNoRecipients = fault.Invalid.New("no_recipients", "the list has no recipients")

// Judged is a row as a batch takes it in. The next row reuses its values and its text.
type Judged struct {
	Recipient
	// Text is empty for a skipped row, and while only a brief is known.
	Text []byte
}

// Rehearse judges a request's rows exactly as [Create] does, and stores nothing.
// The header's total counts the rows so far.
func Rehearse(request Request) (*Header, iter.Seq2[Judged, error], error) {
	h, t, err := request.open()
	if err != nil {
		return nil, nil, err
	}
	return h, newJudge(h, request, t).rows, nil
}

// judge decides which rows of a list are sent.
type judge struct {
	request  Request
	header   *Header
	composer *Composer
	seen     SeenSet
	text     []byte
}

func newJudge(header *Header, request Request, t template) *judge {
	return &judge{request: request, header: header, composer: newComposer(header, t)}
}

func (j *judge) rows(yield func(Judged, error) bool) {
	for row, err := range j.request.List(j.header.Variables) {
		if err == nil && j.header.Total == list.MaxRows {
			err = list.ErrTooManyRows
		} else if err == nil && j.header.ForEach() && j.header.Total == maxWrittenRows {
			err = fault.TooLarge.New("too_many_rows", "at most %d rows can each get a text of their own: split the list, or write once", maxWrittenRows)
		}
		if err != nil {
			yield(Judged{}, err)
			return
		}
		j.header.Total++
		judged := Judged{Recipient: j.decide(row)}
		if judged.Skip == nil && j.header.Brief == "" {
			judged.Text = j.text
		}
		if !yield(judged, nil) {
			return
		}
	}
	if j.header.Total == 0 {
		yield(Judged{}, errNoRecipients)
	}
}

func (j *judge) decide(row list.Row) Recipient {
	phone, err := j.request.Numbers.Parse(row.Phone)
	r, length := Recipient{Line: row.Line, Phone: phone, Values: row.Values, Code: row.Code}, 0
	for _, value := range row.Values {
		length += len(value)
	}
	oversized := length > 4*MaxText // too long in any text, and not worth keeping or composing
	skip := func(reason, detail string) Recipient {
		if r.Skip = (&Skip{Reason: reason, Detail: detail}); oversized {
			r.Values = nil
		}
		if phone == 0 {
			const shown = 60
			r.Skip.Typed = strings.ToValidUTF8(row.Phone[:min(len(row.Phone), shown)], "")
		}
		return r
	}

	switch {
	case row.Problem != nil:
		return skip(row.Problem.Reason, row.Problem.Detail)
	case err != nil:
		return skip(ReasonInvalidNumber, err.Error())
	case j.request.Banned(phone):
		return skip(ReasonBanned, BannedPhone)
	case j.request.Routable != nil && !j.request.Routable(phone):
		return skip(ReasonNoChannel, NoChannelDetail)
	case oversized:
		return skip(ReasonTooLong, TooLongDetail)
	}
	for i, value := range row.Values {
		if strings.TrimSpace(value) == "" {
			return skip(ReasonMissingVariable, "no value for {{"+j.header.Variables[i]+"}}")
		}
	}
	j.text = j.composer.appendText(j.text[:0], r, 0)
	if j.header.Brief == "" && len(j.text) > MaxText && TooLong(phone, string(j.text)) {
		return skip(ReasonTooLong, TooLongDetail)
	}
	if j.request.Sensitive != nil && len(row.Values) > 0 {
		if word := j.request.Sensitive(string(j.text)); word != "" {
			return skip(SensitiveWord(word).Reason, SensitiveWord(word).Detail)
		}
	}

	if j.header.Category == Marketing {
		if !j.seen.Add(phone, nil) {
			return skip(ReasonDuplicate, "an earlier row has the same number")
		}
	} else if !j.seen.Add(phone, j.text) {
		return skip(ReasonDuplicate, "an earlier row has the same number and text")
	}
	return r
}

// Number returns the row's number in E.164, or what was typed in its place.
func (r Recipient) Number() string {
	switch {
	case r.Phone != 0:
		return r.Phone.String()
	case r.Skip != nil:
		return r.Skip.Typed
	}
	return ""
}
