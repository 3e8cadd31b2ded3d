package ban

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/volley/volley/limit"
	"github.com/volley/volley/sms"
)

// Kind is what a ban is of.
type Kind string

// The kinds.
const (
	Phone    Kind = "phone"
	IP       Kind = "ip"
	Merchant Kind = "merchant"
)

// ParseRange reads an address or a range, in its one plain form. An IPv6 address
// stands for its /64, since one subscriber has all of that.
func ParseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil {
		address, err := limit.ParseIP(text)
		if err != nil {
			return prefix, errors.New("not an IP address, or a range such as 198.51.100.0/24")
		}
		prefix = netip.PrefixFrom(address, min(address.BitLen(), 64))
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// key is what is banned, in one form for all kinds: a tag, a range's length, and the value.
type key [18]byte

func phoneKey(number sms.Number) key {
	k := key{'p'}
	binary.BigEndian.PutUint64(k[2:], uint64(number))
	return k
}

func merchantKey(id uuid.UUID) key {
	k := key{'m'}
	copy(k[2:], id[:])
	return k
}

func rangeKey(prefix netip.Prefix) key {
	k, address := key{byte(prefix.Addr().BitLen()), byte(prefix.Bits())}, prefix.Addr().As16()
	copy(k[2:], address[:])
	return k
}

// keyOf reads a stored value.
func keyOf(kind Kind, value string) (key, error) {
	switch kind {
	case Phone:
		number, err := strconv.ParseInt(value, 10, 64)
		return phoneKey(sms.Number(number)), err
	case IP:
		prefix, err := netip.ParsePrefix(value)
		return rangeKey(prefix), err
	default:
		id, err := uuid.Parse(value)
		return merchantKey(id), err
	}
}
