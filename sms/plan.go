package sms

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/nyaruka/phonenumbers"
)

// plan recognises one region's mobile numbers from the library's own data, in
// a small fraction of the time that its full parser takes. Whatever a plan is
// not sure of goes to that parser.
type plan struct {
	countryCode string
	trunkPrefix string
	mobile      func() *regexp.Regexp
	// dialPrefix matches digits that the library might strip or rewrite.
	dialPrefix func() *regexp.Regexp
	lengths    uint32
}

type planIndex struct {
	byRegion      map[string]*plan
	byCountryCode map[string]*plan
}

var plans = sync.OnceValue(func() planIndex {
	collection, err := phonenumbers.MetadataCollection()
	if err != nil {
		panic(err) // the data is compiled in
	}
	index := planIndex{byRegion: map[string]*plan{}, byCountryCode: map[string]*plan{}}
	for _, region := range collection.GetMetadata() {
		if region.GetId() == phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY {
			continue
		}
		p := newPlan(region)
		index.byRegion[region.GetId()] = p
		if phonenumbers.GetRegionCodeForCountryCode(int(region.GetCountryCode())) == region.GetId() {
			index.byCountryCode[p.countryCode] = p
		}
	}
	return index
})

func newPlan(region *phonenumbers.PhoneMetadata) *plan {
	anchored := func(pattern string) func() *regexp.Regexp {
		return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^" + pattern) })
	}
	prefixes := region.GetInternationalPrefix()
	if national := region.GetNationalPrefixForParsing(); national != "" {
		prefixes += "|" + national
	}
	p := &plan{
		countryCode: strconv.Itoa(int(region.GetCountryCode())),
		trunkPrefix: region.GetNationalPrefix(),
		mobile:      anchored("(?:" + region.GetMobile().GetNationalNumberPattern() + ")$"),
		dialPrefix:  anchored("(?:" + prefixes + ")"),
	}
	lengths := region.GetMobile().GetPossibleLength()
	if len(lengths) == 0 {
		lengths = region.GetGeneralDesc().GetPossibleLength()
	}
	for _, length := range lengths {
		if length > 0 {
			p.lengths |= 1 << length
		}
	}
	return p
}

// quickMobile reads digits dialled in the plan's region.
func (p *plan) quickMobile(digits string) (Number, bool) {
	if international, ok := strings.CutPrefix(digits, "+"); ok {
		if national, ok := strings.CutPrefix(international, p.countryCode); ok {
			return p.national(national)
		}
		for size := 1; size <= 3 && size < len(international); size++ {
			if abroad := plans().byCountryCode[international[:size]]; abroad != nil {
				return abroad.national(international[size:])
			}
		}
		return 0, false
	}
	if number, ok := p.national(digits); ok {
		return number, true
	}
	if national, ok := strings.CutPrefix(digits, p.trunkPrefix); ok && p.dialPrefix().FindString(digits) == p.trunkPrefix {
		return p.national(national)
	}
	return 0, false
}

func (p *plan) national(digits string) (Number, bool) {
	if p.lengths&(1<<len(digits)) == 0 || !p.mobile().MatchString(digits) || p.dialPrefix().MatchString(digits) {
		return 0, false
	}
	number, err := fromDigits(p.countryCode + digits)
	return number, err == nil
}
