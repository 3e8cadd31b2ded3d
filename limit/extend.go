package limit

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Memory is how long a hit can go on counting under the rule.
func (r Rule) Memory() time.Duration {
	if g := r.gauge(); !r.Algorithm.IsWindow() {
		return duration(g.window * max(1, g.capacity/g.limit))
	}
	return r.Window
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// Extend keeps a rule's counts through a change that has lengthened its [Rule.Memory].
// Without it, a key that is not charged again expires as the old rule had it. It
// scans Redis in small steps, and is safe to repeat.
func (l *Limiter) Extend(ctx context.Context, rule Rule) error {
	prefix := l.prefix + rule.Name + ":"
	for cursor := "0"; ; {
		var in input
		in.add(float64(rule.Memory().Milliseconds() + 1))
		_, reply, err := l.remote.run(ctx, l.remote.scripts.extend, []string{prefix}, &in, cursor, escapeGlob.Replace(prefix)+"*")
		if err != nil {
			return fmt.Errorf("extend the counts of %s: %w", rule.Name, err)
		}
		if cursor, _ = reply[0].(string); cursor == "0" {
			return nil
		}
	}
}
