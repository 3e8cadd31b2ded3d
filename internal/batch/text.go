package batch

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/volley/volley/internal/fault"

	"github.com/google/uuid"

	"github.com/volley/volley/sms"
)

const (
	// MaxText is the most characters in one message.
	MaxText = 1600
	// MaxBrief is the most in a brief.
	MaxBrief     = 4000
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

// CouponVariable is the one that a batch with a coupon fills itself.
const CouponVariable = "coupon"

const couponPlaceholder, couponSlot = "{{" + CouponVariable + "}}", -1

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
		if coupon != nil && strings.EqualFold(name, CouponVariable) {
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

// slotsOf returns where the batch keeps the values of another text's variables.
func (h *Header) slotsOf(variables []string) ([]int, error) {
	slots := make([]int, len(variables))
	for i, variable := range variables {
		if slots[i] = slices.IndexFunc(h.Variables, func(kept string) bool { return strings.EqualFold(kept, variable) }); slots[i] < 0 {
			return nil, fault.Invalid.New("missing_column", "the text uses {{%s}}, but a batch keeps only the columns that its own text used: [%s]",
				variable, strings.Join(h.Variables, ", "))
		}
	}
	return slots, nil
}
