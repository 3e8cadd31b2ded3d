package httpapi

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/rule"
)

// NewRule is a rule's name and its fields.
type NewRule struct {
	Name string `json:"name"`
	rule.Changes
}

func (s *server) editor(ctx context.Context, tx *sqlx.Tx) rule.Editor {
	return rule.Editor{Tx: tx, Operator: caller(ctx).Operator, NeedsApproval: s.RuleApproval}
}

// resolve checks what only the door knows: that the route and the merchant exist.
func (s *server) resolve(ctx context.Context, changes rule.Changes) (rule.Changes, error) {
	if route := changes.Route; route != nil && *route != "" && !slices.Contains(s.limitable, *route) {
		return changes, fault.Invalid.New("invalid_rule", "route must be one of: %s", strings.Join(s.limitable, ", "))
	}
	if changes.Merchant != nil && *changes.Merchant != "" {
		m, err := merchant.Find(ctx, s.DB, *changes.Merchant)
		if changes.Merchant = new(m.ID.String()); err != nil {
			return changes, err
		}
	}
	return changes, nil
}

func (s *server) createRule(ctx context.Context, input *creation[NewRule]) (rule.Version, error) {
	changes, err := s.resolve(ctx, input.Body.Changes)
	if err != nil {
		return rule.Version{}, err
	}
	return create(ctx, s.DB, "rules", input, func(tx *sqlx.Tx) (rule.Version, error) {
		return s.editor(ctx, tx).Create(ctx, input.Body.Name, changes)
	})
}

type ruleUpdate struct {
	ByName
	Body rule.Changes
}

func (s *server) updateRule(ctx context.Context, input *ruleUpdate) (rule.Version, error) {
	changes, err := s.resolve(ctx, input.Body)
	if err != nil {
		return rule.Version{}, err
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (rule.Version, error) { return s.editor(ctx, tx).Update(ctx, input.Name, changes) })
}

func (s *server) deleteRule(ctx context.Context, input *ByName) (rule.Version, error) {
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (rule.Version, error) { return s.editor(ctx, tx).Delete(ctx, input.Name) })
}

// Rollback names the version to go back to.
type Rollback struct {
	Version int `json:"version,omitempty" minimum:"0" doc:"The default is the one before the last"`
}

type rollbackInput struct {
	ByName
	Idempotent
	Body *Rollback
}

func (s *server) rollBackRule(ctx context.Context, input *rollbackInput) (rule.Version, error) {
	request := creation[Rollback]{Idempotent: input.Idempotent}
	if input.Body != nil {
		request.Body = *input.Body
	}
	return create(ctx, s.DB, "rollback "+input.Name, &request, func(tx *sqlx.Tx) (rule.Version, error) {
		return s.editor(ctx, tx).RollBack(ctx, input.Name, request.Body.Version)
	})
}

type versionInput struct {
	ByName
	Version int `path:"version"`
}

func (s *server) decideRule(state string) func(context.Context, *versionInput) (rule.Version, error) {
	return func(ctx context.Context, input *versionInput) (rule.Version, error) {
		return inTx(ctx, s.DB, func(tx *sqlx.Tx) (rule.Version, error) {
			return s.editor(ctx, tx).Decide(ctx, input.Name, input.Version, state)
		})
	}
}

func (s *server) getRule(ctx context.Context, input *ByName) (rule.Version, error) {
	return rule.Get(ctx, s.DB, input.Name)
}

type rulesInput struct {
	Paging
	State string `query:"state" enum:"applied,pending" default:"applied" doc:"The rules in force, or the changes that wait for approval"`
}

func (s *server) listRules(ctx context.Context, input *rulesInput) (Page[rule.Version], error) {
	read := rule.Current
	if input.State == rule.Pending {
		read = rule.AllPending
	}
	return pageOf(input.Paging, "", sameText, func(v rule.Version) string { return v.Name },
		func(after string, _ int) ([]rule.Version, error) {
			all, err := read(ctx, s.DB)
			return slices.DeleteFunc(all, func(v rule.Version) bool { return v.Name <= after }), err
		})
}

type versionsInput struct {
	ByName
	Paging
}

func (s *server) listVersions(ctx context.Context, input *versionsInput) (Page[rule.Version], error) {
	return pageOf(input.Paging, math.MaxInt, strconv.Atoi, func(v rule.Version) string { return strconv.Itoa(v.Number) },
		func(before, limit int) ([]rule.Version, error) {
			versions, err := rule.History(ctx, s.DB, input.Name, before, limit)
			if err == nil && len(versions) == 0 && input.Cursor == "" {
				err = fault.Missing("rule")
			}
			return versions, err
		})
}

type refusalsInput struct {
	Paging
	Rule string `query:"rule"`
	Days int    `query:"days" default:"7" minimum:"1" maximum:"366"`
}

func (s *server) listRefusals(ctx context.Context, input *refusalsInput) (Page[rule.Refusals], error) {
	refusals, err := rule.ListRefusals(ctx, s.DB, input.Rule, input.Days)
	return Page[rule.Refusals]{Items: append([]rule.Refusals{}, refusals...)}, err
}
