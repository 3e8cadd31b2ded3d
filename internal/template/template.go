// Package template keeps merchants' stored texts.
package template

import (
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/shelf"
)

// Content is a stored text. A batch copies it, so a later change touches no batch.
type Content struct {
	Text     string          `json:"text" maxLength:"1600" doc:"{{name}} stands for a variable or a column"`
	Channels batch.Approvals `json:"channels,omitempty" maxProperties:"20" doc:"By a channel's name, for carriers that take only approved templates"`
}

// Check implements [shelf.Document].
func (t Content) Check() error {
	_, err := batch.Variables(t.Text)
	return err
}

// Shelf holds the templates.
var Shelf = shelf.Shelf[Content]{Table: "templates", Noun: "template"}
