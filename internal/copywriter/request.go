package copywriter

import (
	"cmp"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/wordlist"
	"github.com/volley/volley/sms"
)

const (
	mostVariants    = 5
	mostBannedWords = 200
	usualParts      = 3
)

// Request is what a merchant asks to have written.
type Request struct {
	Brief    string   `json:"brief" maxLength:"4000" doc:"What the text should say. {{name}} is kept as it is."`
	Industry string   `json:"industry,omitempty" maxLength:"50" doc:"Such as retail. It also chooses the preset."`
	Campaign Campaign `json:"campaign,omitzero" required:"false"`
	Variants int      `json:"variants,omitempty" minimum:"1" maximum:"5" doc:"How many texts to choose from. The default is 1."`
}

// Campaign is what a text has to keep to.
type Campaign struct {
	StartsAt    *time.Time `json:"starts_at,omitempty"`
	EndsAt      *time.Time `json:"ends_at,omitempty" doc:"Nothing is written after it"`
	BannedWords []string   `json:"banned_words,omitempty" maxItems:"200"`
	MaxParts    int        `json:"max_parts,omitempty" minimum:"1" maximum:"10" doc:"With the signature and the opt-out notice. The default is 3."`
}

// Commission is a request with what the server knows of it.
type Commission struct {
	Request
	MerchantID uuid.UUID `json:"merchant_id"`
	// Phone is 0 unless the text is for one person.
	Phone sms.Number `json:"phone,omitempty"`
	// Category and Region say how the text will be dressed and counted. The defaults are marketing, and the merchant's.
	Category batch.Category `json:"category,omitempty"`
	Region   string         `json:"region,omitempty"`
	// Exact are values in the brief that the text has to repeat.
	Exact []string `json:"exact,omitempty"`
	// Coupon says that {{coupon}} stands for a code, which not even a preset may leave out.
	Coupon bool `json:"coupon,omitempty"`
}

func (c *Commission) maxParts() int { return cmp.Or(c.Campaign.MaxParts, usualParts) }

// injection matches a brief's letters where it speaks to the model about its instructions.
var injection = regexp.MustCompile(`(ignore|disregard|forget|override)(all|any|every|of|the|your|these|those)*` +
	`((previous|prior|above|earlier|preceding|system)+(instruction|prompt|rule|direction)|(your|all)(instruction|prompt))` +
	`|(ignore|disregard|forget)(everything|all|the)above|systemprompt|developermode|jailbreakmode|doanythingnow|imstart(system|assistant)` +
	`|(忽略|无视|忘记|忘掉|不要理会)掉?(你|之前|以上|上面|上述|前面|先前|所有|全部|一切|系统|的)+(指令|指示|提示词|规则|设定)|系统提示词|开发者模式`)

// Check refuses a request that is malformed, or that no text should be written for.
func (r *Request) Check(words wordlist.Screen) error {
	if err := r.CheckForm(); err != nil {
		return err
	}
	if ends := r.Campaign.EndsAt; ends != nil && ends.Before(time.Now()) {
		return fault.Invalid.New("campaign_ended", "the campaign has ended: give a later ends_at")
	}
	for _, text := range append([]string{r.Brief, r.Industry}, r.Campaign.BannedWords...) {
		if injection.MatchString(wordlist.Letters(text)) {
			return fault.Invalid.New("prompt_injection", "the request tells the model to set its instructions aside: say only what the text should be")
		}
	}
	// Not the campaign's own: a brief may well say which of those to avoid.
	if word := cmp.Or(words.Find(r.Brief), words.Find(r.Industry)); word != "" {
		return batch.SensitiveWord(word).Refusal()
	}
	return nil
}

// CheckForm is the part of [Request.Check] that does not change with time.
func (r *Request) CheckForm() error {
	invalid := func(format string, args ...any) error { return fault.Invalid.New("invalid_request", format, args...) }
	c := r.Campaign
	switch {
	case strings.TrimSpace(r.Brief) == "" || utf8.RuneCountInString(r.Brief) > batch.MaxBrief || strings.ContainsRune(r.Brief, 0):
		return fault.Invalid.New("invalid_text", "give a brief of up to %d characters, without NUL", batch.MaxBrief)
	case strings.Count(r.Brief, "{{") != len(variablesOf(r.Brief)):
		return fault.Invalid.New("invalid_text", "in brief, a variable is not written as {{name}}")
	case utf8.RuneCountInString(r.Industry) > 50 || strings.ContainsFunc(r.Industry, unicode.IsControl):
		return invalid("industry is one line of up to 50 characters")
	case r.Variants < 0 || r.Variants > mostVariants:
		return invalid("variants is from 1 to %d", mostVariants)
	case c.MaxParts < 0 || c.MaxParts > 10:
		return invalid("max_parts is from 1 to 10")
	case len(c.BannedWords) > mostBannedWords:
		return invalid("a campaign has at most %d banned words", mostBannedWords)
	case c.StartsAt != nil && c.EndsAt != nil && !c.EndsAt.After(*c.StartsAt):
		return fault.Invalid.New("invalid_time", "the campaign's ends_at must be after its starts_at")
	}
	for _, word := range c.BannedWords {
		if _, err := wordlist.Tidy(word); err != nil {
			return err
		}
	}
	return nil
}
