package httpapi

import (
	"context"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

// ByPhone is a request about one number.
type ByPhone struct {
	Phone string `path:"phone"`
}

// ofPhone makes the handler for a call on one of a merchant's things that go by their number.
func ofPhone[Out any](s *server, act func(context.Context, sqlx.QueryerContext, uuid.UUID, sms.Number) (Out, error)) func(context.Context, *ByPhone) (Out, error) {
	return func(ctx context.Context, input *ByPhone) (out Out, err error) {
		phone, err := s.parsePhone(ctx, input.Phone)
		if err != nil {
			return out, err
		}
		return act(ctx, s.DB, caller(ctx).ID(), phone)
	}
}

// phonePage pages through a list that is in the order of its numbers.
func phonePage[T any](paging Paging, phoneOf func(T) string, fetch func(after sms.Number, limit int) ([]T, error)) (Page[T], error) {
	return pageOf(paging, 0, strconv.Atoi, func(item T) string { return phoneOf(item)[1:] },
		func(after, limit int) ([]T, error) { return fetch(sms.Number(after), limit) })
}

type contactInput struct {
	ByPhone
	Body audience.Details
}

func (s *server) putContact(ctx context.Context, input *contactInput) (audience.Contact, error) {
	phone, err := s.parsePhone(ctx, input.Phone)
	if err != nil {
		return audience.Contact{}, err
	}
	return inTx(ctx, s.DB, func(tx *sqlx.Tx) (audience.Contact, error) {
		return audience.PutContact(ctx, tx, caller(ctx).ID(), phone, input.Body)
	})
}

type contactsInput struct {
	Paging
	Audience string `query:"audience" doc:"Only those in this saved audience"`
	Tag      string `query:"tag"`
}

func (s *server) listContacts(ctx context.Context, input *contactsInput) (Page[audience.Contact], error) {
	return phonePage(input.Paging, func(c audience.Contact) string { return c.Phone }, func(after sms.Number, limit int) (page []audience.Contact, err error) {
		var filter audience.Filter
		if input.Audience != "" {
			saved, err := audience.Shelf.Get(ctx, s.DB, caller(ctx).ID(), input.Audience)
			if err != nil {
				return nil, err
			}
			filter = saved.Content
		}
		filter.Tags = append(filter.Tags, input.Tag)
		for contact, err := range filter.Contacts(ctx, s.DB, caller(ctx).ID(), after) {
			if page = append(page, contact); err != nil || len(page) == limit {
				return page, err
			}
		}
		return page, nil
	})
}

var contactsShape = shape{list: "contacts", fields: []string{"region", "tags", "consent_source", "consent_at", "date_order"}}

// The two forms of an import's body, for the API's description only.
type (
	// ImportFields are said of every contact in an import.
	ImportFields struct {
		Region        string `json:"region,omitempty"`
		Tags          string `json:"tags,omitempty" doc:"Separated by commas, and added to each row's own"`
		ConsentSource string `json:"consent_source,omitempty" doc:"For rows that state none"`
		ConsentAt     string `json:"consent_at,omitempty" doc:"For rows that state none. Without a zone, a time is the merchant's."`
		DateOrder     string `json:"date_order,omitempty" enum:"dmy,mdy,ymd" doc:"For dates such as 01/02/2024"`
	}
	jsonContacts struct {
		ImportFields
		Contacts []jsonContact `json:"contacts" maxItems:"5000000"`
	}
	jsonContact struct {
		Phone string `json:"phone"`
		audience.Details
	}
	formContacts struct {
		ImportFields
		FileFields
	}
)

func (s *server) importContacts(ctx context.Context, input *Idempotent) (audience.Imported, error) {
	return withUpload(ctx, s, contactsShape, func(u *upload) (audience.Imported, error) {
		sender, err := s.sender(ctx)
		if err != nil {
			return audience.Imported{}, err
		}
		numbers, err := sender.Parser(u.fields["region"])
		if err != nil {
			return audience.Imported{}, err
		} else if !slices.Contains([]string{"", "dmy", "mdy", "ymd"}, u.fields["date_order"]) {
			return audience.Imported{}, fault.Invalid.New("invalid_request", "date_order must be dmy, mdy or ymd")
		}
		return storeUpload(ctx, s, input, "contacts", u, func(tx *sqlx.Tx, _ []byte) (audience.Imported, error) {
			return audience.Import{
				MerchantID: sender.ID, Rows: u.whole(numbers), Numbers: numbers, Dates: list.Dates{Zone: sender.Zone(), Order: u.fields["date_order"]},
				Tags: u.fields["tags"], ConsentSource: u.fields["consent_source"], ConsentAt: u.fields["consent_at"],
			}.Store(ctx, tx)
		})
	})
}
