package httpapi

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/volley/volley/internal/fault"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/wordlist"
)

// The operator's prompts, presets and word lists.

// Wording is a prompt's or a preset's.
type Wording struct {
	Text string `json:"text" maxLength:"20000"`
}

func (s *server) setPrompt(ctx context.Context, input *creation[Wording]) (copywriter.Prompt, error) {
	return create(ctx, s.DB, "prompts", input, func(tx *sqlx.Tx) (copywriter.Prompt, error) {
		return copywriter.SetPrompt(ctx, tx, input.Body.Text, caller(ctx).Operator)
	})
}

func (s *server) restorePrompt(ctx context.Context, input *struct {
	Version int `path:"version" minimum:"1" maximum:"1000000000"`
},
) (copywriter.Prompt, error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (copywriter.Prompt, error) {
		return copywriter.RestorePrompt(ctx, tx, input.Version, caller(ctx).Operator)
	})
}

func (s *server) getPrompt(ctx context.Context, _ *struct{}) (copywriter.Prompt, error) {
	return copywriter.LatestPrompt(ctx, s.DB)
}

func (s *server) listPrompts(ctx context.Context, paging *Paging) (Page[copywriter.Prompt], error) {
	return pageOf(*paging, math.MaxInt32, strconv.Atoi, func(p copywriter.Prompt) string { return strconv.Itoa(p.Version) },
		func(before, limit int) ([]copywriter.Prompt, error) {
			return copywriter.Prompts(ctx, s.DB, before, limit)
		})
}

// ByPreset is a request about one preset.
type ByPreset struct {
	Industry string `path:"industry"`
	Language string `path:"language" enum:"en,zh"`
}

type presetInput struct {
	ByPreset
	Body Wording
}

func (s *server) listPresets(ctx context.Context, _ *Paging) (Page[copywriter.Preset], error) {
	presets, err := copywriter.Presets(ctx, s.DB)
	return Page[copywriter.Preset]{Items: append([]copywriter.Preset{}, presets...)}, err
}

func (s *server) setPreset(ctx context.Context, input *presetInput) (copywriter.Preset, error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (copywriter.Preset, error) {
		return copywriter.SetPreset(ctx, tx, copywriter.Preset{Industry: input.Industry, Language: input.Language, Text: input.Body.Text})
	})
}

func (s *server) deletePreset(ctx context.Context, input *ByPreset) (copywriter.Preset, error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (copywriter.Preset, error) {
		return copywriter.DeletePreset(ctx, tx, input.Industry, input.Language)
	})
}

// Word is one that no text may hold.
type Word struct {
	Word string `json:"word"`
}

func (s *server) listOwner(ctx context.Context, named string) (uuid.UUID, error) {
	whose, err := s.narrowed(ctx, named)
	if whose == nil || err != nil {
		return wordlist.Everybody, err
	}
	return whose.ID, nil
}

var wordsShape = shape{list: "words", fields: []string{"merchant"}}

// The two forms of the body that adds words.
type (
	// Words are for one list.
	Words struct {
		Merchant string   `json:"merchant,omitempty" doc:"An id or a name. The default is the list for all."`
		Words    []string `json:"words" maxItems:"200000"`
	}
	formWords struct {
		Merchant string `json:"merchant,omitempty"`
		FileFields
	}
)

var wordHeaders = []string{"word", "words", "keyword", "keywords", "敏感词", "关键词", "违禁词"}

func (s *server) addWords(ctx context.Context, _ *struct{}) (Import, error) {
	return withUpload(ctx, s, wordsShape, func(u *upload) (result Import, err error) {
		owner, err := s.listOwner(ctx, u.fields["merchant"])
		if err != nil {
			return result, err
		}
		rows := list.JSON(u.openList())(nil)
		if u.isFile {
			rows = list.Lines(u.openList(), u.fields["encoding"])
		}
		var words []string
		err = result.Read(rows, func(row list.Row) error {
			word, err := wordlist.Tidy(row.Phone)
			if u.isFile && row.Values[0] != "" {
				return list.Fatal(fault.Invalid.New("invalid_word", "line %d: %v", row.Line, wordlist.ErrSeveral))
			}
			if isHeader := u.isFile && result.Total == 1 && slices.Contains(wordHeaders, word); err == nil && !isHeader {
				words = append(words, word)
			}
			if len(words) > wordlist.MostWords {
				return list.Fatal(wordlist.ErrTooMany)
			}
			return err
		})
		if err == nil {
			result.Added, err = inTx(ctx, s.DB, func(tx *sqlx.Tx) (int, error) { return wordlist.Add(ctx, tx, owner, words) })
		}
		return result, err
	})
}

type wordsInput struct {
	Paging
	Whose
}

func (s *server) listWords(ctx context.Context, input *wordsInput) (Page[Word], error) {
	return pageOf(input.Paging, "", sameText, func(w Word) string { return w.Word }, func(after string, limit int) (page []Word, err error) {
		owner, err := s.listOwner(ctx, input.Merchant)
		if err != nil {
			return nil, err
		}
		words, err := wordlist.List(ctx, s.DB, owner, after, limit)
		for _, word := range words {
			page = append(page, Word{word})
		}
		return page, err
	})
}

type wordInput struct {
	Word string `path:"word"`
	Whose
}

func (s *server) removeWord(ctx context.Context, input *wordInput) (Word, error) {
	owner, err := s.listOwner(ctx, input.Merchant)
	if err != nil {
		return Word{}, err
	}
	word, err := wordlist.Tidy(input.Word)
	if err != nil {
		return Word{}, err
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (Word, error) { return Word{word}, wordlist.Remove(ctx, tx, owner, word) })
}
