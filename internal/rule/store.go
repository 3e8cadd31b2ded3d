package rule

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"regexp"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
)

// The states of a version.
const (
	Pending    = "pending"
	Applied    = "applied"
	Rejected   = "rejected"
	Superseded = "superseded"
)

// Version is one change to a rule. A rule is the last of its versions that was applied.
type Version struct {
	Name      string    `json:"name" db:"name"`
	Number    int       `json:"version" db:"version"`
	State     string    `json:"state" db:"state" enum:"pending,applied,rejected,superseded"`
	Spec      *Spec     `json:"rule" db:"spec" doc:"Null when the version deletes the rule"`
	Author    string    `json:"author" db:"author"`
	Decider   string    `json:"decided_by,omitempty" db:"decider" doc:"Who approved or rejected it"`
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

const (
	columns        = `name, version, state, spec, author, decider, created_at`
	selectVersions = `SELECT ` + columns + ` FROM rule_versions WHERE `
)

// Current returns every rule, by name.
func Current(ctx context.Context, db sqlx.QueryerContext) (rules []Version, err error) {
	err = sqlx.SelectContext(ctx, db, &rules, `
		SELECT `+columns+` FROM (
			SELECT DISTINCT ON (name) `+columns+` FROM rule_versions WHERE state = 'applied' ORDER BY name, version DESC) latest
		WHERE spec IS NOT NULL ORDER BY name`)
	return rules, err
}

// AllPending returns the changes that wait for approval, by name.
func AllPending(ctx context.Context, db sqlx.QueryerContext) (versions []Version, err error) {
	err = sqlx.SelectContext(ctx, db, &versions, selectVersions+`state = 'pending' ORDER BY name`)
	return versions, err
}

// History returns up to limit versions of a rule from before a number, newest first.
func History(ctx context.Context, db sqlx.QueryerContext, name string, before, limit int) (versions []Version, err error) {
	err = sqlx.SelectContext(ctx, db, &versions, selectVersions+`name = $1 AND version < $2::bigint ORDER BY version DESC LIMIT $3`, name, before, limit)
	return versions, err
}

// Get returns a rule.
func Get(ctx context.Context, db sqlx.QueryerContext, name string) (Version, error) {
	v, err := lastApplied(ctx, db, name)
	if err == nil && v.Spec == nil {
		err = fault.Missing("rule")
	}
	return v, err
}

// lastApplied returns the zero version for a name that has none.
func lastApplied(ctx context.Context, db sqlx.QueryerContext, name string) (v Version, err error) {
	err = sqlx.GetContext(ctx, db, &v, selectVersions+`name = $1 AND state = 'applied' ORDER BY version DESC LIMIT 1`, name)
	if errors.Is(err, sql.ErrNoRows) {
		return Version{}, nil
	}
	return v, err
}

// Editor changes rules in one operator's name. Changes to rules take turns.
type Editor struct {
	Tx       *sqlx.Tx
	Operator string
	// NeedsApproval leaves each change pending, until another operator approves it.
	NeedsApproval bool
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// Create adds a rule.
func (e Editor) Create(ctx context.Context, name string, changes Changes) (Version, error) {
	if !validName.MatchString(name) {
		return Version{}, invalid("a rule's name is up to 63 small letters, digits, hyphens and underscores")
	}
	return e.change(ctx, name, func(current Version) (*Spec, error) {
		if current.Spec != nil {
			return nil, fault.Conflict.New("name_taken", "there is already a rule named %q", name)
		}
		spec, err := changes.Apply(nil)
		return &spec, err
	})
}

// Update changes a rule. Its counts stay.
func (e Editor) Update(ctx context.Context, name string, changes Changes) (Version, error) {
	return e.change(ctx, name, func(current Version) (*Spec, error) {
		if current.Spec == nil {
			return nil, fault.Missing("rule")
		}
		spec, err := changes.Apply(current.Spec)
		return &spec, err
	})
}

// Delete removes a rule. Its history stays.
func (e Editor) Delete(ctx context.Context, name string) (Version, error) {
	return e.change(ctx, name, func(current Version) (*Spec, error) {
		if current.Number == 0 {
			return nil, fault.Missing("rule")
		}
		return nil, nil
	})
}

// RollBack makes a new version that says what an applied one did: with 0, the one before the last.
func (e Editor) RollBack(ctx context.Context, name string, number int) (Version, error) {
	return e.change(ctx, name, func(current Version) (*Spec, error) {
		var earlier Version
		err := e.Tx.GetContext(ctx, &earlier,
			selectVersions+`name = $1 AND state = 'applied' AND (version = $2::bigint OR $2 = 0 AND version < $3) ORDER BY version DESC LIMIT 1`,
			name, number, current.Number)
		if errors.Is(err, sql.ErrNoRows) {
			err = fault.Missing("applied version of the rule to go back to")
		}
		return earlier.Spec, err
	})
}

// change makes the next version from the current one, unless it would say the same.
func (e Editor) change(ctx context.Context, name string, next func(current Version) (*Spec, error)) (Version, error) {
	if _, err := live.Bump(ctx, e.Tx, live.Rules); err != nil {
		return Version{}, err
	}
	v, err := lastApplied(ctx, e.Tx, name)
	if err != nil {
		return v, err
	}
	spec, err := next(v)
	if err != nil || reflect.DeepEqual(spec, v.Spec) {
		return v, err
	}
	if err := e.refuseConflict(ctx, name, spec); err != nil {
		return v, err
	}
	state := Applied
	if e.NeedsApproval {
		state = Pending
	}
	var made Version
	err = e.Tx.GetContext(ctx, &made, `
		WITH older AS (UPDATE rule_versions SET state = 'superseded' WHERE name = $1 AND state = 'pending')
		INSERT INTO rule_versions (name, version, spec, state, author)
		SELECT $1, coalesce(max(version), 0) + 1, $2, $3, $4 FROM rule_versions WHERE name = $1
		RETURNING `+columns, name, spec, state, e.Operator)
	return made, err
}

func (e Editor) refuseConflict(ctx context.Context, name string, spec *Spec) error {
	rules, err := Current(ctx, e.Tx)
	for _, other := range rules {
		if spec != nil && other.Name != name && spec.conflictsWith(*other.Spec) {
			return fault.Conflict.New("rule_conflict",
				"the rule %q already limits the same thing over the same window, for the same merchants and time: change that one", other.Name)
		}
	}
	return err
}

// Decide applies or rejects a pending version. Its author may only reject it.
func (e Editor) Decide(ctx context.Context, name string, number int, state string) (v Version, err error) {
	if _, err := live.Bump(ctx, e.Tx, live.Rules); err != nil {
		return v, err
	}
	err = e.Tx.GetContext(ctx, &v, selectVersions+`name = $1 AND version = $2::bigint`, name, number)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return v, fault.Missing("version of the rule")
	case err != nil || v.State == state:
		return v, err
	case v.State != Pending:
		return v, fault.Conflict.New("not_pending", "version %d of %q is %s", number, name, v.State)
	case state == Applied && v.Author == e.Operator:
		return v, fault.Forbidden.New("own_change", "another operator has to approve this change")
	case state == Applied:
		if err := e.refuseConflict(ctx, name, v.Spec); err != nil {
			return v, err
		}
	}
	v.State, v.Decider = state, e.Operator
	_, err = e.Tx.ExecContext(ctx, `UPDATE rule_versions SET state = $3, decider = $4 WHERE name = $1 AND version = $2`, name, number, state, e.Operator)
	return v, err
}
