package sms

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Intent is what a reply asks of its sender. It is empty for an ordinary one.
type Intent string

// The intents.
const (
	Stop  Intent = "opt_out"
	Start Intent = "opt_in"
)

var (
	stopWords    = strings.Fields("stop stopall quit end revoke optout cancel unsubscribe remove arret arrêt 退订 拒收 退訂")
	chineseStops = strings.Fields("r td t n")
	startWords   = strings.Fields("start unstop")
	// fillers may stand around such a word.
	fillers = strings.Fields("please pls plz thanks thank thx you now me it this these texting sending messages texts sms 谢谢 请 回复")

	// These two hold whatever follows them, unlike "stop by tomorrow" or "cancel my order".
	stopSentence = regexp.MustCompile(`^\PL*(please\s+)?(stop\s*[,.!\n]|unsubscribe|stop (texting|sending|messaging))`)
	chineseStop  = regexp.MustCompile(`(^|\PL)(请|我要|我想|帮我)?((退订|退訂|拒收)(短信|请回复r|吧|了)?|(不要|别)再(给我)?发(短信|信息)?了?|回复(r|td))(谢谢|\PL|$)`)
)

// IntentOf reads a reply. The single letters count only in mainland China, where the notice asks for them.
func IntentOf(from Number, text string) Intent {
	text = strings.ToLower(norm.NFKC.String(text))
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	word := strings.Join(slices.Compact(slices.DeleteFunc(words, func(word string) bool { return slices.Contains(fillers, word) })), "")
	switch {
	case slices.Contains(stopWords, word), from.InMainlandChina() && slices.Contains(chineseStops, word),
		stopSentence.MatchString(text), chineseStop.MatchString(text):
		return Stop
	case slices.Contains(startWords, word):
		return Start
	}
	return ""
}
