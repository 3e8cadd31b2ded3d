package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/volley/volley/internal/httpapi"
	lists "github.com/volley/volley/internal/list"
)

// formFields are a form's fields, by their names in the API.
type formFields map[string]*string

var fileFlags = map[string]string{
	"encoding":     "the file's encoding, such as gb18030 (default: UTF-8)",
	"phone-column": "the header of the numbers, where that is not clear",
	"sheet":        "the workbook's sheet, where more than one holds numbers",
}

// addFlags gives cmd a flag for each of some fields.
func (f formFields) addFlags(cmd *cobra.Command, usages map[string]string) {
	for flag, usage := range usages {
		f[strings.ReplaceAll(flag, "-", "_")] = cmd.Flags().String(flag, "", usage)
	}
}

func (f formFields) query() url.Values {
	query := url.Values{}
	for name, value := range f {
		query.Set(name, *value)
	}
	return query
}

// upload posts a form, and streams a file in it if one is named.
func upload[T any](ctx context.Context, c client, r request, filename string, fields formFields) (answer T, err error) {
	// Writes to a buffer do not fail.
	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	for name, value := range fields {
		if *value != "" {
			_ = writer.WriteField(name, *value)
		}
	}
	var file *os.File
	var size int64
	if filename != "" {
		if file, size, err = openList(filename); err != nil {
			return answer, err
		}
		defer file.Close()
		_, _ = writer.CreateFormFile("file", "list")
	}
	split := form.Len()
	_ = writer.Close()

	r.method, r.contentType = http.MethodPost, writer.FormDataContentType()
	r.body = func() io.Reader {
		return io.MultiReader(bytes.NewReader(form.Bytes()[:split]), io.NewSectionReader(file, 0, size), bytes.NewReader(form.Bytes()[split:]))
	}
	return call[T](ctx, c, r)
}

func openList(filename string) (*os.File, int64, error) {
	info, err := os.Stat(filename)
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a file; save the list as one, so that the upload can be repeated", filename)
	}
	file, err := os.Open(filename)
	return file, info.Size(), err
}

// inDoubt reports whether a call that failed may have taken effect all the same.
func inDoubt(c client, err error) bool {
	problem, refused := errors.AsType[*httpapi.Problem](err)
	return err != nil && c.key != "" && !errors.As(err, new(*os.PathError)) && (!refused || problem.Status >= http.StatusInternalServerError)
}

func (a *app) sayProblems(tally lists.Tally) {
	for _, problem := range tally.Problems {
		a.say("line %d: %s", problem.Line, printable(problem.Detail))
	}
}

func (a *app) showImport(result httpapi.Import, err error, added string) error {
	if err != nil {
		return err
	}
	return a.show(result, func() {
		a.say("Of %d rows, %d %s, and %d could not be read.", result.Total, result.Added, added, result.Skipped)
		a.sayProblems(result.Tally)
	})
}

// csvCommand makes a command that downloads from the path that its arguments give.
func (a *app) csvCommand(use, short string, args int, caller func() client, pathOf func(args []string) string, filters map[string]string) *cobra.Command {
	var output string
	fields := formFields{}
	cmd := command(use, short, args, args, func(ctx context.Context, args []string) error {
		return a.download(output, func(to io.Writer) error {
			_, err := call[struct{}](ctx, caller(), request{method: http.MethodGet, path: pathOf(args), query: fields.query(), saveTo: to})
			return err
		})
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default: standard output)")
	fields.addFlags(cmd, map[string]string{"separator": "comma (the default), semicolon or tab"})
	fields.addFlags(cmd, filters)
	return cmd
}

// download saves an answer under a name, and only when it is whole; with no name it prints it.
func (a *app) download(filename string, fetch func(to io.Writer) error) error {
	if filename == "" || filename == "-" {
		return fetch(a.out)
	}
	if strings.HasPrefix(strings.ToLower(filepath.Ext(filename)), ".xls") {
		return errors.New("the download is CSV: give its name the ending .csv")
	}
	if info, err := os.Stat(filename); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one, or leave the name out and redirect the output", filename)
	}
	file, err := os.CreateTemp(filepath.Dir(filename), ".volley-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fetch(file), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), filename); err != nil {
		return err
	}
	a.note("Wrote %s.", filename)
	return nil
}
