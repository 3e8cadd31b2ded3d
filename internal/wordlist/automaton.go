package wordlist

import "iter"

// automaton is Aho-Corasick over whole letters. The libraries step by bytes, which makes a long
// list of Chinese words either several times slower than a short one, or hundreds of megabytes.
type automaton struct {
	edges map[edge]int32
	// states start with the root.
	states []state
}

type edge struct {
	from   int32
	letter rune
}

type state struct {
	// letters has a bit for each letter with an edge from here, which saves most look-ups.
	letters uint64
	// fallback is the longest proper suffix that is a state too, and ending the longest suffix that is a word.
	fallback, ending int32
	length           int32
}

func bitOf(letter rune) uint64 { return 1 << (letter & 63) }

// build returns the automaton, and the state in which each word ends.
func build(words [][]rune) (*automaton, []int32) {
	a, ends := &automaton{edges: map[edge]int32{}, states: make([]state, 1)}, make([]int32, len(words))
	// A letter of each word at a time, so that all shorter states are complete.
	for depth, more := 0, true; more; depth++ {
		more = false
		firstNew := len(a.states)
		for i, word := range words {
			if depth >= len(word) {
				continue
			}
			e := edge{ends[i], word[depth]}
			if a.edges[e] == 0 {
				s := state{length: int32(depth + 1)}
				if e.from != 0 {
					s.fallback = a.step(a.states[e.from].fallback, e.letter)
				}
				a.states[e.from].letters |= bitOf(e.letter)
				a.edges[e], a.states = int32(len(a.states)), append(a.states, s)
			}
			if ends[i], more = a.edges[e], true; depth == len(word)-1 {
				a.states[ends[i]].ending = ends[i]
			}
		}
		for i := firstNew; i < len(a.states); i++ {
			if s := &a.states[i]; s.ending == 0 {
				s.ending = a.states[s.fallback].ending
			}
		}
	}
	return a, ends
}

func (a *automaton) step(from int32, letter rune) int32 {
	for ; ; from = a.states[from].fallback {
		if a.states[from].letters&bitOf(letter) != 0 {
			if next := a.edges[edge{from, letter}]; next != 0 {
				return next
			}
		}
		if from == 0 {
			return 0
		}
	}
}

// matches yields the state of each word in a text, and the place after its last letter. It spends
// no look-up on a match that would start where no word can.
func (a *automaton) matches(text []rune, mayStart func(place int) bool) iter.Seq2[int32, int] {
	return func(yield func(int32, int) bool) {
		var at int32
		for i, letter := range text {
			for at != 0 && !mayStart(i-int(a.states[at].length)) {
				at = a.states[at].fallback
			}
			if at == 0 && !mayStart(i) {
				continue
			}
			at = a.step(at, letter)
			for word := a.states[at].ending; word != 0; word = a.states[a.states[word].fallback].ending {
				if !yield(word, i+1) {
					return
				}
			}
		}
	}
}
