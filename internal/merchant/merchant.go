// Package merchant keeps the businesses that send.
package merchant

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // time zones must not depend on the machine
	"unicode"

	"github.com/volley/volley/internal/hours"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/sms"
)

// Settings are what an operator chooses for a merchant.
type Settings struct {
	Name        string `json:"name" db:"name"`
	Region      string `json:"region" db:"region" doc:"Where numbers without a country code are from"`
	Timezone    string `json:"timezone" db:"timezone"`
	DailyQuota  int64  `json:"daily_quota" db:"daily_quota" doc:"Parts a day, in its time zone"`
	TokenBudget int64  `json:"token_budget" db:"token_budget" doc:"AI tokens a day"`
	Signature   string `json:"signature" db:"signature" doc:"Put before texts to mainland China, as 【signature】"`
	Sender      string `json:"sender" db:"sender" doc:"In place of each channel's from"`
	Hours       string `json:"sending_hours" db:"hours" doc:"When marketing goes, where the recipient is"`
	Notice      string `json:"opt_out_notice" db:"notice" doc:"What ends each marketing text"`
}

// Merchant is one business.
type Merchant struct {
	ID uuid.UUID `json:"id" db:"id"`
	Settings
	TestPhones pq.StringArray `json:"test_phones" db:"test_phones" doc:"Its own numbers, for test sends"`
	CreatedAt  time.Time      `json:"created_at" db:"created_at"`
}

const selectMerchants = `SELECT id, name, region, timezone, daily_quota, token_budget, signature, sender, hours, notice, test_phones, created_at FROM merchants WHERE `

// Changes holds the settings to change. The rest stay, or get their defaults.
type Changes struct {
	Name        *string   `json:"name,omitempty" maxLength:"100"`
	Region      *string   `json:"region,omitempty" doc:"A two-letter country code. The default is CN."`
	Timezone    *string   `json:"timezone,omitempty" doc:"An IANA name. The default is UTC."`
	DailyQuota  *int64    `json:"daily_quota,omitempty" minimum:"0" maximum:"100000000000" doc:"Parts a day, in its time zone. The default is 1,000,000."`
	TokenBudget *int64    `json:"token_budget,omitempty" minimum:"0" maximum:"1000000000000" doc:"AI tokens a day. The default is 10,000,000."`
	Signature   *string   `json:"signature,omitempty" maxLength:"20"`
	Sender      *string   `json:"sender,omitempty" doc:"A number or a name that the carriers have approved for it. Empty for each channel's own."`
	Hours       *string   `json:"sending_hours,omitempty" doc:"A range such as 09:00-21:00, or any, or default"`
	Notice      *string   `json:"opt_out_notice,omitempty" maxLength:"100" doc:"Its own words, or none, or default"`
	TestPhones  *[]string `json:"test_phones,omitempty" maxItems:"10" doc:"Its own numbers, for test sends"`
}

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}

func (m *Merchant) apply(changes Changes) error {
	assign(&m.Name, changes.Name)
	assign(&m.Region, changes.Region)
	assign(&m.Timezone, changes.Timezone)
	assign(&m.DailyQuota, changes.DailyQuota)
	assign(&m.TokenBudget, changes.TokenBudget)
	assign(&m.Signature, changes.Signature)
	assign(&m.Sender, changes.Sender)
	assign(&m.Hours, changes.Hours)
	assign(&m.Notice, changes.Notice)
	m.Hours, m.Notice = cmp.Or(m.Hours, hours.Default), cmp.Or(strings.TrimSpace(m.Notice), "default")
	if err := hours.Check(m.Hours); err != nil {
		return fault.Invalid.New("invalid_time", "sending_hours: %v", err)
	} else if err := sms.CheckSender(m.Sender); err != nil {
		return fault.Invalid.New("invalid_sender", "%v", err)
	}

	m.Name, m.Signature = strings.TrimSpace(m.Name), strings.Trim(m.Signature, " 【】")
	if m.Name == "" || strings.ContainsFunc(m.Name+m.Signature, unicode.IsControl) {
		return fault.Invalid.New("invalid_name", "a merchant needs a name, and neither it nor the signature may hold a control character")
	}
	parser, err := sms.NewParser(m.Region)
	if err != nil {
		return fault.Invalid.New("invalid_region", "%v", err)
	}
	m.Region = parser.Region()
	if changes.TestPhones != nil {
		m.TestPhones = pq.StringArray{}
		for i, typed := range *changes.TestPhones {
			number, err := parser.Parse(typed)
			if err != nil {
				return fault.Invalid.New("invalid_number", "test phone %d: %v", i+1, err)
			}
			m.TestPhones = append(m.TestPhones, number.String())
		}
	}
	_, err = ParseZone(m.Timezone)
	return err
}

// ParseZone reads an IANA name.
func ParseZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fault.Invalid.New("invalid_timezone", "unknown time zone %q: use an IANA name such as Asia/Shanghai", name)
	}
	return zone, nil
}

// Create adds a merchant.
func Create(ctx context.Context, tx *sqlx.Tx, changes Changes) (Merchant, error) {
	m := Merchant{ID: uuid.Must(uuid.NewV7()), TestPhones: pq.StringArray{}, Settings: Settings{Region: "CN", Timezone: "UTC", DailyQuota: 1_000_000, TokenBudget: 10_000_000}}
	return m.save(ctx, tx, changes)
}

// Update changes a merchant's settings. Batches keep the region, signature and notice that they were accepted with.
func Update(ctx context.Context, tx *sqlx.Tx, id uuid.UUID, changes Changes) (Merchant, error) {
	m, err := get(ctx, tx, `id = $1 FOR NO KEY UPDATE`, id)
	if err != nil {
		return Merchant{}, err
	}
	return m.save(ctx, tx, changes)
}

func (m Merchant) save(ctx context.Context, tx *sqlx.Tx, changes Changes) (Merchant, error) {
	if err := m.apply(changes); err != nil {
		return Merchant{}, err
	}
	version, err := live.Bump(ctx, tx, live.Accounts)
	if err != nil {
		return Merchant{}, err
	}
	// The database counts the merchant's days, so it has to know the zone too.
	err = tx.GetContext(ctx, &m.CreatedAt, `
		INSERT INTO merchants (id, name, region, timezone, daily_quota, signature, version, test_phones, sender, hours, notice, token_budget)
		SELECT $1, $2, $3, $4::text, $5, $6, $7, $8, $9, $10, $11, $12 WHERE now() AT TIME ZONE $4::text IS NOT NULL
		ON CONFLICT (id) DO UPDATE SET name = $2, region = $3, timezone = $4, daily_quota = $5, signature = $6, version = $7, test_phones = $8,
			sender = $9, hours = $10, notice = $11, token_budget = $12
		RETURNING created_at`, m.ID, m.Name, m.Region, m.Timezone, m.DailyQuota, m.Signature, version, m.TestPhones, m.Sender, m.Hours, m.Notice, m.TokenBudget)
	if pq.As(err, pqerror.InvalidParameterValue) != nil {
		return Merchant{}, fault.Invalid.New("invalid_timezone", "PostgreSQL does not know the time zone %q", m.Timezone)
	}
	if pq.As(err, pqerror.UniqueViolation) != nil {
		return Merchant{}, fault.Conflict.New("name_taken", "there is already a merchant named %q", m.Name)
	}
	return m, err
}

// Get returns the merchant with an id.
func Get(ctx context.Context, db sqlx.QueryerContext, id uuid.UUID) (Merchant, error) {
	return get(ctx, db, `id = $1`, id)
}

// Find returns the merchant with an id or a name.
func Find(ctx context.Context, db sqlx.QueryerContext, idOrName string) (Merchant, error) {
	if id, err := uuid.Parse(idOrName); err == nil {
		return Get(ctx, db, id)
	}
	return get(ctx, db, `name = $1`, idOrName)
}

func get[Key string | uuid.UUID](ctx context.Context, db sqlx.QueryerContext, condition string, key Key) (m Merchant, err error) {
	err = sqlx.GetContext(ctx, db, &m, selectMerchants+condition, key)
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("merchant")
	}
	return m, err
}

// List returns up to limit merchants that came after the given one, oldest first.
func List(ctx context.Context, db sqlx.QueryerContext, after uuid.UUID, limit int) (merchants []Merchant, err error) {
	err = sqlx.SelectContext(ctx, db, &merchants, selectMerchants+`id > $1 ORDER BY id LIMIT $2`, after, limit)
	return merchants, err
}

// ChangedSince returns the merchants that were added or changed after a version of [live.Accounts].
func ChangedSince(ctx context.Context, db sqlx.QueryerContext, version int64) (ids []uuid.UUID, err error) {
	err = sqlx.SelectContext(ctx, db, &ids, `SELECT id FROM merchants WHERE version > $1`, version)
	return ids, err
}

// Zone returns the merchant's time zone.
func (s Settings) Zone() *time.Location {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil { // it was checked when it was stored
		return time.UTC
	}
	return zone
}

// Clock returns the merchant's sending hours from a moment on, or else any hour for what does not keep them.
func (s Settings) Clock(moment time.Time, keepsHours bool) *hours.Clock {
	if !keepsHours {
		return hours.At(moment, hours.Any, time.UTC)
	}
	return hours.At(moment, s.Hours, s.Zone())
}
