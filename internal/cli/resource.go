package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

// resource makes the commands that things of one kind have in common.
type resource[T any] struct {
	*app
	// keys are as [app.client] takes them. The default is the merchant's.
	keys         []string
	path, header string
	row          func(T) []string
	// describe, if set, prints one of them in place of its row.
	describe func(T)
}

func (r resource[T]) caller() client {
	if r.keys == nil {
		return r.client(merchantKey)
	}
	return r.client(r.keys...)
}

func (r resource[T]) pathOf(key string) string { return r.path + "/" + url.PathEscape(key) }

func (r resource[T]) showOne(item T, err error) error {
	if err != nil {
		return err
	}
	return r.show(item, func() {
		if r.describe != nil {
			r.describe(item)
		} else {
			r.table(tableOf([]T{item}, r.header, r.row))
		}
	})
}

func (r resource[T]) showList(ctx context.Context, path string, query url.Values, limit int) error {
	page, err := list[T](ctx, r.caller(), path, query, limit)
	if err != nil {
		return err
	}
	return showPage(r.app, page, r.header, r.row)
}

// listCommand takes a flag for each of filters, which are by their names in the query.
func (r resource[T]) listCommand(short string, filters map[string]string) *cobra.Command {
	var limit int
	fields := formFields{}
	cmd := command("list", short, 0, 0, func(ctx context.Context, _ []string) error {
		return r.showList(ctx, r.path, fields.query(), limit)
	})
	fields.addFlags(cmd, filters)
	return limitFlag(cmd, &limit)
}

// keyCommand makes a call without a body on the one that its argument names.
func (r resource[T]) keyCommand(use, short, method, suffix string) *cobra.Command {
	return command(use, short, 1, 1, func(ctx context.Context, args []string) error {
		if args[0] == "" {
			return errors.New("the argument is empty")
		}
		item, err := act[T](ctx, r.caller(), method, r.pathOf(args[0])+suffix)
		if err == nil && method == http.MethodDelete {
			r.note("Deleted:")
		}
		return r.showOne(item, err)
	})
}
