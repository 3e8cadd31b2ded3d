package limit

import (
	"embed"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var sources embed.FS

// The bytes of a stored entry, and of the total.
const entrySize, totalSize = 22, 8

type scripts struct{ charge, refund, beat, extend, peek *redis.Script }

var realScripts = newScripts(func(source string) string { return source })

func newScripts(edit func(string) string) scripts {
	read := func(name string) string {
		source, _ := sources.ReadFile("lua/" + name + ".lua") // compiled in
		return string(source)
	}
	// Lua has no constants: as variables, these would be captured afresh at every run.
	constants := strings.NewReplacer("SLIDING", "0", "FIXED", "1", "TOKEN", "2", "TOTAL", strconv.Itoa(totalSize), "ENTRY", strconv.Itoa(entrySize))
	script := func(name string) *redis.Script {
		return redis.NewScript(edit(constants.Replace(read("state") + read(name))))
	}
	return scripts{script("charge"), script("refund"), script("beat"), script("extend"), script("peek")}
}

// input is a script's first argument: its rules and then its values, as one
// MessagePack array, which Lua reads far faster than as many arguments.
type input struct {
	gauges []gauge
	count  int
	values []byte
}

// MessagePack's markers.
const smallLimit, float64Marker, textMarker, arrayMarker = 0x80, 0xCB, 0xDA, 0xDD

// ruleFields is how many values a rule takes; lua/state.lua names them.
const ruleFields = 5

func (in *input) add(numbers ...float64) {
	for _, n := range numbers {
		if n >= 0 && n < smallLimit && n == math.Trunc(n) {
			in.values = append(in.values, byte(n))
		} else {
			in.values = binary.BigEndian.AppendUint64(append(in.values, float64Marker), math.Float64bits(n))
		}
	}
	in.count += len(numbers)
}

func (in *input) addText(text []byte) {
	in.values = append(binary.BigEndian.AppendUint16(append(in.values, textMarker), uint16(len(text))), text...)
	in.count++
}

// rule returns the place at which the script finds a rule.
func (in *input) rule(g gauge) float64 {
	index := slices.Index(in.gauges, g)
	if index < 0 {
		index, in.gauges = len(in.gauges), append(in.gauges, g)
	}
	return float64(2 + ruleFields*index)
}

func (in *input) encode() []byte {
	whole := input{values: make([]byte, 5, 64*len(in.gauges)+16+len(in.values))}
	whole.add(float64(2 + ruleFields*len(in.gauges)))
	for _, g := range in.gauges {
		whole.add(float64(g.algorithm), g.limit, g.window, g.grain())
		var life [20]byte
		whole.addText(strconv.AppendInt(life[:0], int64(g.window/1000)+2, 10))
	}
	whole.values[0] = arrayMarker
	binary.BigEndian.PutUint32(whole.values[1:], uint32(whole.count+in.count))
	return append(whole.values, in.values...)
}

func readFloat(stored string) float64 {
	return math.Float64frombits(binary.BigEndian.Uint64([]byte(stored[:8])))
}

func appendID(ids []byte, id uint64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(ids, uint16(id>>32)), uint32(id))
}

// readCell reads what a script has stored. Anything else counts as empty, there as here.
func readCell(key, stored string) *cell {
	c := &cell{key: key}
	if len(stored)%entrySize != totalSize || len(stored) == totalSize {
		return c
	}
	c.entries = make([]entry, 0, len(stored)/entrySize+1)
	for ; len(stored) > totalSize; stored = stored[entrySize:] {
		id := binary.BigEndian.Uint64([]byte(stored[14:entrySize])) & idMask
		c.entries = append(c.entries, entry{time: readFloat(stored), count: readFloat(stored[8:]), id: id})
	}
	c.total = readFloat(stored)
	return c
}
