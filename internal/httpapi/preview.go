package httpapi

import (
	"context"
	"io"
	"math"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
)

func (s *server) previewer() campaign.Previewer {
	return campaign.Previewer{DB: s.DB, Policy: s.Policy}
}

// rehearse runs work on the request that a batch's body makes.
func rehearse[Out any](ctx context.Context, s *server, work func(batch.Request) (Out, error)) (Out, error) {
	return withUpload(ctx, s, batchShape, func(u *upload) (out Out, err error) {
		sender, err := s.sender(ctx)
		if err != nil {
			return out, err
		}
		request, err := u.batchRequest(ctx, s.DB, sender)
		if err != nil {
			return out, err
		}
		return work(request)
	})
}

func (s *server) previewBatch(ctx context.Context, _ *struct{}) (campaign.Preview, error) {
	return rehearse(ctx, s, func(request batch.Request) (campaign.Preview, error) { return s.previewer().Preview(ctx, request) })
}

// previewSkipped writes the whole answer before it sends any, since the list's last line may refuse it.
func (s *server) previewSkipped(ctx context.Context, format *CSVFormat) (download, error) {
	return rehearse(ctx, s, func(request batch.Request) (download, error) {
		var written spool
		if err := format.sheet(nil).ExportSkipped(ctx, s.previewer(), &written, request); err != nil {
			written.close()
			return nil, err
		}
		return s.csvDownload("skipped", func(to io.Writer) error {
			defer written.close()
			_, err := io.Copy(to, written.section(0, math.MaxInt64))
			return err
		}), nil
	})
}
