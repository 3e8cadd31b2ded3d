package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/volley/volley/sms"
)

const (
	// MaxText is the most characters in one message.
	MaxText      = 1600
	maxBrief     = 4000
	maxVariables = 50
)

// template is a text with {{variables}}. A value is put in as it is, and never
// read for variables itself.
type template struct {
	// literals has one more entry than slots, which name what stands between them.
	literals  []string
	slots     []int
	variables []string
}

// The variable that a batch with a coupon fills itself, and its slot.
const couponVariable, couponSlot = "coupon", -1

// parseTemplate adds the variables of text to those that are known already. coupon is the batch's, if it has one.
func parseTemplate(text string, known []string, coupon *uuid.UUID) (template, error) {
	t := template{variables: slices.Clone(known)}
	for {
		literal, rest, opened := strings.Cut(text, "{{")
		t.literals = append(t.literals, literal)
		if !opened {
			return t, nil
		}
		name, rest, closed := strings.Cut(rest, "}}")
		if name = strings.TrimSpace(name); !closed || name == "" || strings.ContainsAny(name, "{}\n") {
			return template{}, fmt.Errorf("variable %d is not written as {{name}}", len(t.literals))
		}
		slot := slices.IndexFunc(t.variables, func(variable string) bool { return strings.EqualFold(variable, name) })
		if coupon != nil && strings.EqualFold(name, couponVariable) {
			slot = couponSlot
		} else if slot < 0 {
			slot, t.variables = len(t.variables), append(t.variables, name)
		}
		if len(t.variables) > maxVariables {
			return template{}, fmt.Errorf("more than %d variables", maxVariables)
		}
		t.slots, text = append(t.slots, slot), rest
	}
}

func (t template) lacksCoupon(coupon *uuid.UUID) bool {
	return coupon != nil && !slices.Contains(t.slots, couponSlot)
}

// TooLongDetail goes with [ReasonTooLong].
var TooLongDetail = fmt.Sprintf("the text is over %d characters or %d parts", MaxText, sms.MaxParts)

// TooLong reports whether text is more than one message can carry.
func TooLong(to sms.Number, text string) bool {
	return len(text) > MaxText && (utf8.RuneCountInString(text) > MaxText || sms.CountParts(to, text) > sms.MaxParts)
}

// CheckCopy says whether a text that was written from the batch's brief can be used.
func (h *Header) CheckCopy(text string) error {
	t, err := parseTemplate(text, h.Variables, h.CouponID)
	switch {
	case err != nil:
		return err
	case len(t.variables) > len(h.Variables):
		return fmt.Errorf("the text has a variable that the brief has not: {{%s}}", t.variables[len(h.Variables)])
	case t.lacksCoupon(h.CouponID):
		return errors.New("the text has lost {{coupon}}")
	case TooLong(0, text) || strings.ContainsRune(text, 0):
		return fmt.Errorf("the text is over %d characters, or not text", MaxText)
	}
	for slot, variable := range h.Variables {
		if !slices.Contains(t.slots, slot) {
			return fmt.Errorf("the text has lost the variable {{%s}}", variable)
		}
	}
	return nil
}
