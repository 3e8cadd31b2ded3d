package httpapi

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
)

// download is an answer that huma leaves to write itself.
type download = func(huma.Context)

// CSVFormat is the part of a request that every download takes.
type CSVFormat struct {
	Separator string `query:"separator" default:"comma" enum:"comma,semicolon,tab" doc:"Excel wants semicolons where the decimal mark is a comma"`
}

func (f CSVFormat) sheet(zone *time.Location) campaign.Sheet {
	return campaign.Sheet{Separator: map[string]rune{"comma": ',', "semicolon": ';', "tab": '\t'}[f.Separator], Zone: zone}
}

func (s *server) csvDownload(name string, write func(io.Writer) error) download {
	return func(call huma.Context) {
		call.SetHeader("Content-Type", "text/csv; charset=utf-8")
		call.SetHeader("Content-Disposition", `attachment; filename="`+name+`.csv"`)
		call.SetHeader("X-Content-Type-Options", "nosniff")
		_, response := humago.Unwrap(call)
		buffered := bufio.NewWriterSize(impatient{response}, 64<<10)
		err := write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil {
			s.Logger.Warn("a download was cut off", "error", err)
			panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
		}
	}
}

func describeDownload(operation *huma.Operation) {
	operation.Responses["200"].Content = map[string]*huma.MediaType{"text/csv": {Schema: &huma.Schema{Type: huma.TypeString}}}
}

type exportInput struct {
	ByID
	StateFilter
	CSVFormat
}

func (s *server) exportBatch(ctx context.Context, input *exportInput) (download, error) {
	h, err := s.wholeBatch(ctx, input.ByID)
	if err != nil {
		return nil, err
	}
	owner, err := s.Directory.Merchant(ctx, h.MerchantID)
	return s.csvDownload("batch-"+h.ID.String(), func(to io.Writer) error {
		return input.sheet(owner.Zone()).Export(ctx, s.DB, to, h, input.State)
	}), err
}

// wholeBatch returns a batch that is not the hidden one of single messages.
func (s *server) wholeBatch(ctx context.Context, which ByID) (*batch.Header, error) {
	id, err := which.uuid("batch")
	if err != nil {
		return nil, err
	}
	h, err := batch.Load(ctx, s.DB, scope(ctx), id)
	if err != nil {
		return nil, err
	}
	return h, h.RefuseSingle()
}
