package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/shelf"
	"github.com/volley/volley/internal/template"
)

// Saved is what every saved thing has beside its content.
type Saved struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at,omitzero" readOnly:"true"`
}

// Template is a stored text.
type Template struct {
	Saved
	template.Content
}

// Audience is a saved filter over contacts.
type Audience struct {
	Saved
	audience.Filter
	Contacts *int `json:"contacts,omitempty" readOnly:"true" doc:"How many it selects now. Lists leave it out."`
}

// ByName is a request for one saved thing.
type ByName struct {
	Name string `path:"name"`
}

type replacement[T any] struct {
	ByName
	Body T
}

// shelfDoor is the five calls on one shelf.
type shelfDoor[T shelf.Document, View any] struct {
	shelf.Shelf[T]
	view func(Saved, T) View
	// take is the reverse of view.
	take func(View) (name string, content T)
	// detail, if set, adds what is too costly for a list.
	detail func(context.Context, *View) error
}

func (d shelfDoor[T, View]) routes(s *server, path string) {
	viewOf := func(item shelf.Item[T]) View { return d.view(Saved{item.Name, item.UpdatedAt}, item.Content) }
	detailed := func(ctx context.Context, view View, err error) (View, error) {
		if err == nil && d.detail != nil {
			err = d.detail(ctx, &view)
		}
		return view, err
	}

	route(s, merchants, http.MethodPost, path, http.StatusCreated, "Save a new "+d.Noun, func(ctx context.Context, input *creation[View]) (View, error) {
		view, err := create(ctx, s.DB, d.Table, input, func(tx *sqlx.Tx) (View, error) {
			name, content := d.take(input.Body)
			item, err := d.Create(ctx, tx, caller(ctx).ID(), name, content)
			return viewOf(item), err
		})
		return detailed(ctx, view, err)
	})
	route(s, merchants, http.MethodGet, path, http.StatusOK, "List "+d.Table, func(ctx context.Context, paging *Paging) (Page[View], error) {
		nameOf := func(view View) string { name, _ := d.take(view); return name }
		return pageOf(*paging, "", sameText, nameOf, func(after string, limit int) (views []View, err error) {
			items, err := d.List(ctx, s.DB, caller(ctx).ID(), after, limit)
			for _, item := range items {
				views = append(views, viewOf(item))
			}
			return views, err
		})
	})
	path += "/{name}"
	route(s, merchants, http.MethodGet, path, http.StatusOK, "Get one "+d.Noun, func(ctx context.Context, input *ByName) (View, error) {
		item, err := d.Get(ctx, s.DB, caller(ctx).ID(), input.Name)
		return detailed(ctx, viewOf(item), err)
	})
	route(s, merchants, http.MethodPut, path, http.StatusOK, "Replace one "+d.Noun, func(ctx context.Context, input *replacement[T]) (View, error) {
		item, err := d.Replace(ctx, s.DB, caller(ctx).ID(), input.Name, input.Body)
		return detailed(ctx, viewOf(item), err)
	})
	route(s, merchants, http.MethodDelete, path, http.StatusOK, "Delete one "+d.Noun, func(ctx context.Context, input *ByName) (View, error) {
		item, err := d.Delete(ctx, s.DB, caller(ctx).ID(), input.Name)
		return viewOf(item), err
	})
}

var templates = shelfDoor[template.Content, Template]{
	Shelf: template.Shelf,
	view:  func(saved Saved, t template.Content) Template { return Template{saved, t} },
	take:  func(t Template) (string, template.Content) { return t.Name, t.Content },
}

func (s *server) audiences() shelfDoor[audience.Filter, Audience] {
	return shelfDoor[audience.Filter, Audience]{
		Shelf: audience.Shelf,
		view:  func(saved Saved, f audience.Filter) Audience { return Audience{Saved: saved, Filter: f} },
		take:  func(a Audience) (string, audience.Filter) { return a.Name, a.Filter },
		detail: func(ctx context.Context, a *Audience) error {
			count, err := a.Count(ctx, s.DB, caller(ctx).ID())
			a.Contacts = &count
			return err
		},
	}
}
