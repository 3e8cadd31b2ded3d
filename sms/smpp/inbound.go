package smpp

import (
	"cmp"
	"errors"
	"math/big"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

// idForm is the bases in which an SMSC writes an id in its answer and in its receipt. In the zero form both are the same text.
type idForm struct{ answer, receipt int }

var idForms = map[string]idForm{"decimal": {16, 10}, "hex": {10, 16}}

// storable keeps an SMSC's word short and printable.
func storable(word string) string {
	const longest = 64
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, word[:min(len(word), longest)])
}

// convert writes an id in the answer's base, without leading zeros. Ids can exceed 64 bits.
func (f idForm) convert(id string, base int) string {
	if id = storable(id); base != 0 {
		if number, ok := new(big.Int).SetString(id, base); ok {
			return number.Text(f.answer)
		}
	}
	return id
}

func (f idForm) submitted(id string) string { return f.convert(id, f.answer) }

// read returns nothing for a notice that is neither a receipt nor a reply.
func (config *config) read(packet pdu.PDU) (inbound sms.Inbound, err error) {
	m, err := pdu.DecodeMessage(packet)
	if err != nil {
		return inbound, err
	}
	region := config.region
	if m.From.TON == international.TON {
		region = ""
	}
	from := sms.ParseFromCarrier(m.From.Value, region)
	switch m.Class & pdu.TypeMask {
	case 0:
		if from == 0 {
			return inbound, errors.New("a reply is from no valid number; does the channel need region=?")
		}
		inbound.Replies = []sms.Reply{{From: from, To: storable(m.To.Value), Text: textOf(m)}}
	case pdu.IsReceipt:
		receipt := config.ids.readReceipt(m)
		if len(receipt.CarrierIDs) == 0 {
			return inbound, errors.New("a receipt has no id")
		} else if m.From.Value != addressOf(config.info.From).Value { // some SMSCs leave the addresses as they were submitted
			receipt.To = from
		}
		inbound.Receipts = []sms.Receipt{receipt}
	}
	return inbound, nil
}

func textOf(m pdu.Message) string {
	data := m.Data
	if m.Class&pdu.HasHeader != 0 && len(data) > 0 {
		data = data[min(1+int(data[0]), len(data)):]
	}
	decoder := charmap.ISO8859_1.NewDecoder()
	switch m.Coding {
	case pdu.CodingGSM:
		return sms.GSM7.Decode(data)
	case pdu.CodingUCS2:
		return sms.UCS2.Decode(data)
	case pdu.CodingGBK:
		decoder = simplifiedchinese.GBK.NewDecoder()
	}
	text, _ := decoder.Bytes(data) // both replace what they cannot read
	return string(text)
}

// states are in the order of message_state, from 1.
var states = []string{"ENROUTE", "DELIVRD", "EXPIRED", "DELETED", "UNDELIV", "ACCEPTD", "UNKNOWN", "REJECTD"}

// readReceipt prefers the optional parameters to the text, whose form is only a custom.
func (f idForm) readReceipt(m pdu.Message) sms.Receipt {
	text := string(m.Data)
	if m.Coding == pdu.CodingUCS2 && len(m.Data) > 0 && m.Data[0] == 0 { // others only repeat the message's coding
		text = sms.UCS2.Decode(m.Data)
	}
	id, state, code := receiptFields(text)
	if option := m.Options[pdu.TagState]; len(option) == 1 && option[0] >= 1 && int(option[0]) <= len(states) {
		state = states[option[0]-1]
	}
	// The parameter mostly has the id as the answer had it, whatever the text has.
	exactID, _ := pdu.CutString(m.Options[pdu.TagReceiptedID])
	ids := slices.Compact([]string{f.submitted(exactID), f.convert(cmp.Or(id, exactID), f.receipt)})
	receipt := sms.Receipt{CarrierIDs: slices.DeleteFunc(ids, func(id string) bool { return id == "" }), OnePart: true}

	switch state {
	case "DELIVRD", "DELIVERED":
		receipt.Delivery = sms.Delivered
	case "", "ENROUTE", "ACCEPTD", "ACCEPTED", "BUFFRED", "UNKNOWN":
	default: // carriers in China give codes of their own, such as MK:0012
		receipt.Delivery, receipt.Detail = sms.Undelivered, strings.TrimSpace("SMPP "+storable(state)+" "+storable(code))
	}
	return receipt
}

// receiptFields reads no further than the field text, which holds the start of the message itself.
func receiptFields(text string) (id, state, code string) {
	var into *string
	for word := range strings.FieldsSeq(strings.TrimRight(text, "\x00")) {
		name, value, _ := strings.Cut(word, ":")
		target := into // after a name and a space
		if into = nil; target != nil && !strings.Contains(word, ":") {
			*target = word
			continue
		}
		switch strings.ToLower(name) {
		case "id":
			target = &id
		case "stat":
			target = &state
		case "err":
			target = &code
		case "text":
			return id, strings.ToUpper(state), code
		default:
			continue
		}
		if *target = value; value == "" {
			into = target
		}
	}
	return id, strings.ToUpper(state), code
}
