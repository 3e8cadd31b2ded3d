package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"

	"github.com/volley/volley/internal/httpapi"
)

// upload streams a file to the API as a form.
func upload[T any](ctx context.Context, c client, path, filename, idempotencyKey string, fields map[string]string) (answer T, err error) {
	file, err := os.Open(filename)
	if err != nil {
		return answer, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return answer, err
	} else if !info.Mode().IsRegular() {
		return answer, fmt.Errorf("%s is not a file; save the list as one, so that the upload can be repeated", filename)
	}

	// Writes to a buffer do not fail.
	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	for name, value := range fields {
		_ = writer.WriteField(name, value)
	}
	_, _ = writer.CreateFormFile("file", "list")
	split := form.Len()
	_ = writer.Close()

	answer, err = call[T](ctx, c, request{
		method: http.MethodPost, path: path, idempotencyKey: idempotencyKey, contentType: writer.FormDataContentType(),
		body: func() io.Reader {
			return io.MultiReader(bytes.NewReader(form.Bytes()[:split]), io.NewSectionReader(file, 0, info.Size()), bytes.NewReader(form.Bytes()[split:]))
		},
	})
	problem, refused := errors.AsType[*httpapi.Problem](err)
	if inDoubt := err != nil && c.key != "" && (!refused || problem.Status >= http.StatusInternalServerError); inDoubt && idempotencyKey != "" {
		err = fmt.Errorf("%w\nTo try again with no risk of sending twice, add --idempotency-key %s", err, idempotencyKey)
	}
	return answer, err
}
