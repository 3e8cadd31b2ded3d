package copywriter

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/wordlist"
	"github.com/volley/volley/sms"
)

// inspector holds every text for one commission against its brief.
type inspector struct {
	*Commission
	words     wordlist.Screen
	dressing  batch.Dressing
	given     facts
	variables []string
	// to is the recipient, or a stand-in that is counted alike.
	to sms.Number
}

func newInspector(c *Commission, owner merchant.Merchant, words wordlist.Screen) *inspector {
	in := &inspector{
		Commission: c, words: words.With(wordlist.Compile(c.Campaign.BannedWords)), dressing: batch.NewDressing(owner.Name, owner.Signature, owner.Notice),
		variables: variablesOf(c.Brief), to: c.Phone,
	}
	given := []string{c.Brief}
	for _, moment := range []*time.Time{c.Campaign.StartsAt, c.Campaign.EndsAt} {
		if moment != nil {
			given = append(given, moment.In(owner.Zone()).Format("2006-01-02 15:04 3"))
		}
	}
	if in.given = factsOf(strings.Join(given, "\n")); in.to == 0 {
		in.to = sms.StandIn(cmp.Or(c.Region, owner.Region))
	}
	return in
}

// variablesOf returns a text's placeholders, in lower case and without their braces.
func variablesOf(text string) (names []string) {
	for _, found := range placeholder.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ToLower(found[1]))
	}
	return names
}

// sample returns a text as it would be sent, with a value of the length of each variable's placeholder.
func (in *inspector) sample(text string) string {
	filled := placeholder.ReplaceAllStringFunc(text, func(found string) string {
		return strings.Repeat("0", max(utf8.RuneCountInString(found), 12*strings.Count(strings.ToLower(found), batch.CouponVariable)))
	})
	return in.dressing.Wrap(cmp.Or(in.Category, batch.Marketing), in.to, filled)
}

// room tells a model how long a text may be.
func (in *inspector) room() string {
	dressing, parts := utf8.RuneCountInString(in.sample("")), in.maxParts()
	wide, narrow := max(70, 67*parts)-dressing, max(160, 153*parts)-dressing
	if in.to.InMainlandChina() || sms.EncodingOf(in.to, in.Brief) == sms.UCS2 {
		return fmt.Sprintf("%d characters", wide)
	}
	return fmt.Sprintf("%d characters, without emoji or curly quotes", narrow)
}

var (
	quoted = regexp.MustCompile(`^(?:"([^"]*)"|“([^“”]*)”|「([^「」]*)」)$`)
	// blank is what a model leaves to be filled in, and wrapper what it puts around a text.
	blank   = regexp.MustCompile(`\[[^\[\]]+\]|\{[^{}]+\}|<[^<>]+>|(?:^|[^A-Za-z])[X×]{2,}(?:[^A-Za-z]|$)`)
	wrapper = regexp.MustCompile("```|\\*\\*|" + `(?i)^(\w+[!,.] )?here(['’]s| is) (your|the|an?) (\w+ )?(sms|text|message|draft)|^(好的\PL*)?(以下|下面)是|短信文案[:：]`)
	// apology matches the start of a refusal that comes as an ordinary answer.
	apology = regexp.MustCompile(`(?i)^\W*((i['’]m |i am )?sorry\W+(but )?)?i( can['’]?t| cannot| won['’]t| am unable to|['’]m unable to| am not able to) (help|assist|write|create|comply|provide|generate|do that|fulfil)|` +
		`^\W*as an ai\b|^(很|非常)?(抱歉|对不起)\PL*我(无法|不能)|^作为.{0,4}(AI|人工智能)`)
)

// inspect returns a text as it may be used, or says why it may not. A preset may leave variables out.
func (in *inspector) inspect(text string, preset bool) (Variant, error) {
	text = strings.TrimSpace(quoted.ReplaceAllString(text, "$1$2$3"))
	own, sample := variablesOf(text), in.sample(text)
	v := Variant{Text: text, Parts: sms.CountParts(in.to, sample)}
	lost := slices.IndexFunc(in.variables, func(name string) bool {
		return !slices.Contains(own, name) && (!preset || in.Coupon && name == batch.CouponVariable)
	})
	added := slices.IndexFunc(own, func(name string) bool { return !slices.Contains(in.variables, name) })
	word, foreign := in.words.Find(placeholder.ReplaceAllString(text, "0")), factsOf(text).foreignTo(in.given)
	unfilled := blank.FindString(placeholder.ReplaceAllString(text, "_"))
	dropped := slices.IndexFunc(in.Exact, func(value string) bool { return !strings.Contains(text, value) })
	switch {
	case wordlist.Letters(text) == "", apology.MatchString(text):
		return v, fmt.Errorf("%w: the answer was blank, or a refusal", ai.ErrNoText)
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' || r == utf8.RuneError }):
		return v, errors.New("it holds a character that is not text")
	case word != "":
		return v, fmt.Errorf("it holds the banned word %q", word)
	case lost >= 0:
		return v, fmt.Errorf("it has lost the variable {{%s}}", in.variables[lost])
	case added >= 0:
		return v, fmt.Errorf("it has a variable that the brief has not: {{%.50s}}", own[added])
	case strings.Count(text, "{{") != len(own):
		return v, errors.New("it has a variable that is not written as {{name}}")
	case unfilled != "" && !strings.Contains(in.Brief, unfilled):
		return v, fmt.Errorf("it leaves %.50s to be filled in", unfilled)
	case wrapper.MatchString(text):
		return v, errors.New("it has a note or formatting around the text")
	case dropped >= 0 && !preset:
		return v, fmt.Errorf("it has lost %q", in.Exact[dropped])
	case foreign != "":
		return v, fmt.Errorf("it has %.100s, which the brief does not give", foreign)
	case v.Parts > in.maxParts():
		return v, fmt.Errorf("it takes %d parts where %d are allowed: keep to %s", v.Parts, in.maxParts(), in.room())
	}
	return v, nil
}
