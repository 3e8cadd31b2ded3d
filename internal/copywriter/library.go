package copywriter

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/shelf"
)

// Prompt is one version of the operator's instructions to the model.
type Prompt struct {
	Version   int       `json:"version" db:"version"`
	Text      string    `json:"text" db:"text"`
	Author    string    `json:"author" db:"author"`
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

var promptVariables = []string{"industry", "banned_words", "length"}

// Prompts returns up to limit versions that came before one, newest first. The newest is in force.
func Prompts(ctx context.Context, db sqlx.QueryerContext, before, limit int) (prompts []Prompt, err error) {
	err = sqlx.SelectContext(ctx, db, &prompts, `SELECT version, text, author, created_at FROM prompts WHERE version < $1::bigint ORDER BY version DESC LIMIT $2`, before, limit)
	return prompts, err
}

// LatestPrompt returns the one in force.
func LatestPrompt(ctx context.Context, db sqlx.QueryerContext) (Prompt, error) {
	prompts, err := Prompts(ctx, db, 1<<31, 1)
	return append(prompts, Prompt{})[0], err
}

// SetPrompt puts a new version in force.
func SetPrompt(ctx context.Context, tx *sqlx.Tx, text, author string) (p Prompt, err error) {
	if strings.TrimSpace(text) == "" {
		return p, fault.Invalid.New("invalid_text", "the prompt is empty")
	}
	for _, name := range variablesOf(text) {
		if !slices.Contains(promptVariables, name) {
			return p, fault.Invalid.New("invalid_text", "a prompt has no {{%.50s}}: use {{%s}}", name, strings.Join(promptVariables, "}}, {{"))
		}
	}
	if _, err := live.Bump(ctx, tx, live.Copywriting); err != nil { // which also orders the versions
		return p, err
	}
	err = tx.GetContext(ctx, &p, `INSERT INTO prompts (version, text, author) SELECT max(version) + 1, $1, $2 FROM prompts RETURNING version, text, author, created_at`, text, author)
	return p, err
}

// RestorePrompt makes an earlier version the newest.
func RestorePrompt(ctx context.Context, tx *sqlx.Tx, version int, author string) (Prompt, error) {
	found, err := Prompts(ctx, tx, version+1, 1)
	if err != nil {
		return Prompt{}, err
	} else if len(found) == 0 || found[0].Version != version {
		return Prompt{}, fault.Missing("version of the prompt")
	}
	return SetPrompt(ctx, tx, found[0].Text, author)
}

// Preset is the operator's text for when no back end gives one.
type Preset struct {
	Industry string `json:"industry" db:"industry"`
	Language string `json:"language" db:"language" enum:"en,zh"`
	Text     string `json:"text" db:"text"`
}

const generalIndustry = "general"

func industryKey(industry string) string { return strings.ToLower(strings.TrimSpace(industry)) }

// Presets returns all of them.
func Presets(ctx context.Context, db sqlx.QueryerContext) (presets []Preset, err error) {
	err = sqlx.SelectContext(ctx, db, &presets, `SELECT industry, language, text FROM presets ORDER BY industry, language`)
	return presets, err
}

// SetPreset adds or replaces one.
func SetPreset(ctx context.Context, tx *sqlx.Tx, p Preset) (Preset, error) {
	p.Industry = industryKey(p.Industry)
	if _, err := batch.Variables(p.Text); err != nil {
		return p, err
	} else if err := shelf.CheckName(p.Industry); err != nil {
		return p, err
	}
	return changePreset(ctx, tx, `INSERT INTO presets VALUES ($1, $2, $3) ON CONFLICT (industry, language) DO UPDATE SET text = $3`, p.Industry, p.Language, p.Text)
}

// DeletePreset removes one.
func DeletePreset(ctx context.Context, tx *sqlx.Tx, industry, language string) (Preset, error) {
	return changePreset(ctx, tx, `DELETE FROM presets WHERE industry = $1 AND language = $2`, industryKey(industry), language)
}

func changePreset(ctx context.Context, tx *sqlx.Tx, statement string, args ...any) (Preset, error) {
	var changed []Preset
	if _, err := live.Bump(ctx, tx, live.Copywriting); err != nil {
		return Preset{}, err
	} else if err := tx.SelectContext(ctx, &changed, statement+` RETURNING industry, language, text`, args...); err != nil {
		return Preset{}, err
	} else if changed == nil {
		return Preset{}, fault.Missing("preset")
	}
	return changed[0], nil
}

// library is the prompt in force, and the presets.
type library struct {
	prompt  Prompt
	presets []Preset
}

func loadLibrary(ctx context.Context, db *sqlx.DB, _ *library, _ int64) (*library, error) {
	prompt, promptErr := LatestPrompt(ctx, db)
	presets, err := Presets(ctx, db)
	if err := errors.Join(promptErr, err); err != nil {
		return nil, err
	}
	return &library{prompt, presets}, nil
}

// fill puts values into the prompt in one pass, so that none is read for variables itself.
func (l *library) fill(values map[string]string) string {
	return placeholder.ReplaceAllStringFunc(l.prompt.Text, func(found string) string { return values[variablesOf(found)[0]] })
}

var latinWord = regexp.MustCompile(`[A-Za-z]+`)

// presetFor returns the industry's preset in the brief's language, or else the general one, if that passes inspection.
func (l *library) presetFor(in *inspector) (Variant, bool) {
	language, prose := "en", placeholder.ReplaceAllString(in.Brief, "")
	if hanzi := len([]rune(prose)) - len([]rune(strings.Map(dropHan, prose))); hanzi > len(latinWord.FindAllString(prose, -1)) {
		language = "zh"
	}
	for _, industry := range []string{industryKey(in.Industry), generalIndustry} {
		i := slices.IndexFunc(l.presets, func(p Preset) bool { return p.Industry == industry && p.Language == language })
		if i < 0 || in.Category == batch.Verification { // no preset is a login code
			continue
		}
		if v, err := in.inspect(l.presets[i].Text, true); err == nil {
			v.Source = FromTemplate
			return v, true
		}
	}
	return Variant{}, false
}

func dropHan(r rune) rune {
	if unicode.Is(unicode.Han, r) {
		return -1
	}
	return r
}
