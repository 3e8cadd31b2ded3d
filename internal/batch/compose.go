package batch

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/sms"
)

// Dressing is what a merchant's texts get around them, once each.
type Dressing struct {
	// Signature starts every text to mainland China, and SenderName each marketing text to elsewhere.
	Signature  string `db:"signature"`
	SenderName string `db:"sender_name"`
	// Notice ends each marketing text. It may be default or none.
	Notice string `db:"notice"`
}

// NewDressing takes a merchant's settings.
func NewDressing(name, signature, notice string) Dressing {
	return Dressing{Signature: signature, SenderName: cmp.Or(signature, name), Notice: notice}
}

// wrapping is the dressing for one part of the world.
type wrapping struct {
	before, after string
	// A text that has these words already does not get the one or the other.
	name, notice []byte
}

// ownNotice matches the ways in which merchants write a notice themselves.
var ownNotice = regexp.MustCompile(`(?i)\b(reply|text|txt|send)\W+stop\b|\bstop\W+(to|2)\W*(opt|end|unsub|cancel|quit|stop)|拒收请?回|退订请?回|回复?\s*[a-z]{1,2}\s*退订`)

func hasOwnNotice(text string) bool {
	likely := strings.Contains(strings.ToLower(text), "stop") || strings.Contains(text, "回") // the expression is slow
	return likely && ownNotice.MatchString(text)
}

func (h *Header) wrappings(t template) (inChina, elsewhere wrapping) {
	if h.Signature != "" {
		inChina.before = "【" + h.Signature + "】"
		inChina.name = []byte(inChina.before)
	}
	if h.Category != Marketing {
		return inChina, elsewhere
	}
	if h.SenderName != "" {
		elsewhere.before, elsewhere.name = h.SenderName+": ", []byte(h.SenderName)
	}
	switch {
	case h.Notice == "none", slices.ContainsFunc(t.literals, hasOwnNotice):
	case h.Notice == "default", h.Notice == "":
		inChina.after, elsewhere.after = "拒收请回复R", " Reply STOP to opt out"
	default:
		inChina.after, elsewhere.after = h.Notice, " "+h.Notice
	}
	inChina.notice, elsewhere.notice = []byte(inChina.after), []byte(strings.TrimSpace(elsewhere.after))
	return inChina, elsewhere
}

// Composer gives each recipient of a batch their exact text.
type Composer struct {
	header             *Header
	template           template
	inChina, elsewhere wrapping
}

func newComposer(h *Header, t template) *Composer {
	c := &Composer{header: h, template: t}
	c.inChina, c.elsewhere = h.wrappings(t)
	return c
}

// Composer returns the batch's composer.
func (h *Header) Composer() (*Composer, error) {
	t, err := parseTemplate(h.Text, h.Variables, h.CouponID)
	return newComposer(h, t), err
}

// Text returns what r is sent. Before it has a coupon's code, the text has a stand-in.
func (c *Composer) Text(r Recipient, code couponcode.Code) string {
	if c.header.Single { // composed at the door
		return r.Values[singleText]
	}
	if own := c.header.ownCopy(r); len(own) > 0 {
		t, _ := parseTemplate(own[ownText], nil, c.header.CouponID) // it was inspected, and has no variable but the coupon
		c = newComposer(c.header, t)
	}
	var room [256]byte
	return string(c.appendText(room[:0], r, code))
}

// Wrap returns a text without variables as it would be sent.
func (d Dressing) Wrap(category Category, to sms.Number, text string) string {
	return newComposer(&Header{Category: category, Dressing: d}, template{literals: []string{text}}).Text(Recipient{Phone: to}, 0)
}

func (c *Composer) wrappingFor(phone sms.Number) *wrapping {
	if phone.InMainlandChina() {
		return &c.inChina
	}
	return &c.elsewhere
}

func (c *Composer) appendText(text []byte, r Recipient, code couponcode.Code) []byte {
	w := c.wrappingFor(r.Phone)
	text = append(text, w.before...)
	for i, slot := range c.template.slots {
		if text = append(text, c.template.literals[i]...); slot == couponSlot {
			text = code.Append(text)
		} else {
			text = append(text, r.Values[slot]...)
		}
	}
	text = append(text, c.template.literals[len(c.template.slots)]...)
	if w.before != "" && hasWord(text[len(w.before):], w.name) {
		text = slices.Delete(text, 0, len(w.before))
	}
	if !bytes.Contains(text, w.notice) {
		text = append(text, w.after...)
	}
	return text
}

// hasWord does not take the name "Al" for found in "Also".
func hasWord(text, word []byte) bool {
	isLetter := func(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
	before, after, found := bytes.Cut(text, word)
	joinsBefore := len(before) > 0 && isLetter(before[len(before)-1]) && isLetter(word[0])
	joinsAfter := len(after) > 0 && isLetter(after[0]) && isLetter(word[len(word)-1])
	return found && (!joinsBefore && !joinsAfter || hasWord(after, word))
}

// ForCarrier takes off a text what a channel's carrier adds itself.
func (c *Composer) ForCarrier(text string, phone sms.Number, info *sms.Info) string {
	w := c.wrappingFor(phone)
	if info.AddsSignature {
		text = strings.TrimPrefix(text, w.before)
	}
	if info.AddsNotice {
		text = strings.TrimSuffix(text, w.after)
	}
	return text
}

// Template returns what a channel's carrier knows r's text by, or nil.
func (c *Composer) Template(r Recipient, code couponcode.Code, channel string) *sms.Template {
	h := c.header
	approval, approved := h.Approvals[channel]
	if !approved {
		return nil
	}
	t := &sms.Template{Code: approval.Code, SignName: approval.SignName, Vars: h.varsOf(r)}
	if t.SignName == "" {
		t.SignName = h.Signature
	}
	if h.CouponID != nil {
		t.Vars[CouponVariable] = code.String()
	}
	return t
}

func (h *Header) varsOf(r Recipient) map[string]string {
	vars := make(map[string]string, len(h.Variables))
	if h.Single {
		_ = json.Unmarshal([]byte(r.Values[singleVars]), &vars) // as NewSingle wrote them
		return vars
	}
	for i, name := range h.Variables {
		vars[name] = r.Values[i]
	}
	return vars
}

// Approvals are a template's, by the names of channels.
type Approvals map[string]Approval

// Approval is what a carrier knows a template by.
type Approval struct {
	Code     string `json:"code" minLength:"1" maxLength:"100"`
	SignName string `json:"sign_name,omitempty" maxLength:"100" doc:"The default is the merchant's signature"`
}

// Add takes one that is written as channel=code, with a sign name after a comma if it has one.
func (a Approvals) Add(written string) {
	channel, rest, _ := strings.Cut(written, "=")
	code, signName, _ := strings.Cut(rest, ",")
	a[strings.TrimSpace(channel)] = Approval{Code: strings.TrimSpace(code), SignName: strings.TrimSpace(signName)}
}

// String is the same for equal approvals.
func (a Approvals) String() string {
	data, _ := json.Marshal(map[string]Approval(a)) // this type always can be
	return string(data)
}

// Value implements [driver.Valuer].
func (a Approvals) Value() (driver.Value, error) { return a.String(), nil }

// Scan implements [sql.Scanner].
func (a *Approvals) Scan(value any) error {
	data, ok := value.([]byte)
	if !ok {
		return errors.New("approvals are not JSON")
	}
	return json.Unmarshal(data, (*map[string]Approval)(a))
}
