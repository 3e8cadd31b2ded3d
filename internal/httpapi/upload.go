package httpapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

const maxFieldBytes = 64 << 10

// shape is what a call takes beside its list.
type shape struct {
	// list names the array in JSON.
	list   string
	fields []string
	// instead, if set, names a field that can stand for the list.
	instead string
}

func (s shape) fileFields() []string {
	return append([]string{"encoding", "phone_column", "sheet"}, s.fields...)
}

// upload is a body with a list, received whole. The list waits in a spool, so
// the fields may come before it or after, and a slow sender holds no transaction open.
type upload struct {
	spool
	shape  shape
	fields map[string]string
	list   *io.SectionReader
	isFile bool
}

func receive(call huma.Context, shape shape) (*upload, error) {
	mediaType, parameters, _ := mime.ParseMediaType(call.Header("Content-Type"))
	if strings.HasPrefix(mediaType, "text/") && mediaType != "text/plain" {
		return nil, newProblem(http.StatusUnsupportedMediaType, "unsupported_media_type", "send JSON, or multipart/form-data with the list as the field file")
	}
	var err error
	u := &upload{shape: shape, fields: map[string]string{}, isFile: mediaType == "multipart/form-data"}
	if u.isFile {
		err = u.receiveForm(multipart.NewReader(call.BodyReader(), parameters["boundary"]))
	} else {
		err = u.receiveJSON(call.BodyReader())
	}
	if err := cmp.Or(err, u.checkList()); err != nil {
		u.close()
		return nil, err
	}
	return u, nil
}

func (u *upload) checkList() error {
	switch named := u.fields[u.shape.instead] != ""; {
	case named && u.list != nil:
		return fault.Invalid.New("invalid_request", "give a list or an %s, not both", u.shape.instead)
	case named:
		u.list = u.section(0, 0)
	case u.list == nil:
		return fault.Invalid.New("no_recipients", "give the list as %s in JSON, or as the field file in multipart/form-data", u.shape.list)
	}
	return nil
}

func (u *upload) receiveJSON(body io.Reader) error {
	envelope, err := list.ScanJSON(io.TeeReader(body, &u.spool), u.shape.list)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(envelope.Fields)) {
		var value string
		notText := json.Unmarshal(envelope.Fields[name], &value)
		if name == "max_parts" && notText != nil { // the one number
			value, notText = string(envelope.Fields[name]), nil
		}
		if err := u.setField(name, value, u.shape.fields); err != nil {
			return err
		} else if notText != nil {
			return fault.Invalid.New("invalid_request", "%s must be a string", name)
		}
	}
	if envelope.Start != envelope.End {
		u.list = u.section(envelope.Start, envelope.End)
	}
	return nil
}

func (u *upload) receiveForm(form *multipart.Reader) error {
	for {
		part, err := form.NextPart()
		// A form that is cut off gives an error that wraps io.EOF; only its end gives io.EOF itself.
		if err == io.EOF { //nolint:errorlint // see above
			return nil
		}
		if err == nil {
			err = u.receivePart(part)
		}
		if errors.As(err, new(*fault.Error)) || errors.As(err, new(*Problem)) || errors.Is(err, errSpool) {
			return err
		} else if err != nil {
			return fault.Malformed.New("invalid_multipart", "the form is cut off or malformed: %v", err)
		}
	}
}

func (u *upload) receivePart(part *multipart.Part) error {
	if part.FormName() == "file" {
		if u.list != nil {
			return fault.Invalid.New("invalid_request", "the call takes one file")
		}
		size, err := io.Copy(&u.spool, part)
		u.list = u.section(0, size)
		return err
	}
	var value bytes.Buffer
	if _, err := value.ReadFrom(io.LimitReader(part, maxFieldBytes+1)); err != nil {
		return err
	}
	return u.setField(part.FormName(), value.String(), u.shape.fileFields())
}

func (u *upload) setField(name, value string, known []string) error {
	_, repeated := u.fields[name]
	switch {
	case !slices.Contains(known, name):
		return fault.Invalid.New("invalid_request", "unknown field %.50q: beside the list, the call takes %s", name, strings.Join(known, ", "))
	case repeated:
		return fault.Invalid.New("invalid_request", "%s is given twice", name)
	case len(value) > maxFieldBytes:
		return fault.TooLarge.New("too_large", "%s is longer than %d bytes", name, maxFieldBytes)
	}
	u.fields[name] = value
	return nil
}

// time returns a field that holds one, or nil.
func (u *upload) time(name string) (*time.Time, error) {
	if u.fields[name] == "" {
		return nil, nil
	}
	moment, err := time.Parse(time.RFC3339, u.fields[name])
	if err != nil || moment.Year() < 1000 || moment.Year() > 2999 {
		return nil, fault.Invalid.New("invalid_time", "%s must be a time before the year 3000 with its zone, such as 2030-01-31T09:00:00+08:00", name)
	}
	return new(moment.UTC()), nil
}

// fingerprint is the same for the same fields and list, in whatever order or wrapping they came.
func (u *upload) fingerprint() ([]byte, error) {
	hash := sha256.New()
	for _, name := range u.shape.fileFields() {
		if value := u.fields[name]; value != "" {
			_, _ = fmt.Fprintf(hash, "%s=%q\n", name, value)
		}
	}
	_, err := io.Copy(hash, u.openList())
	return hash.Sum(nil), err
}

func (u *upload) openList() io.Reader { return io.NewSectionReader(u.list, 0, u.list.Size()) }

func (u *upload) file(numbers *sms.Parser) list.File {
	return list.File{Content: u.list, FileOptions: list.FileOptions{
		Encoding: u.fields["encoding"], Sheet: u.fields["sheet"], PhoneColumn: u.fields["phone_column"], Numbers: numbers,
	}}
}

func (u *upload) reader(numbers *sms.Parser) list.Reader {
	if u.isFile {
		return u.file(numbers).Rows
	}
	return list.JSON(u.openList())
}

func (u *upload) whole(numbers *sms.Parser) list.Rows {
	if u.isFile {
		return u.file(numbers).Whole()
	}
	return list.WholeJSON(u.openList())
}

// FileFields come with a file. They are for the API's description only.
type FileFields struct {
	File        string `json:"file" required:"false" format:"binary" doc:"xlsx, CSV, TSV, or a value on each line"`
	Encoding    string `json:"encoding,omitempty" doc:"The file's, such as gb18030. The default is UTF-8."`
	PhoneColumn string `json:"phone_column,omitempty" doc:"The header of the numbers, where that is not clear"`
	Sheet       string `json:"sheet,omitempty" doc:"A workbook's sheet, where more than one holds numbers"`
}

func describeUpload[JSON, Form any](schemas huma.Registry) *huma.RequestBody {
	return &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
		"application/json":    {Schema: schemas.Schema(reflect.TypeFor[JSON](), true, "")},
		"multipart/form-data": {Schema: schemas.Schema(reflect.TypeFor[Form](), true, "")},
	}}
}
