package httpapi_test

import (
	"strings"
	"testing"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/schedule"
)

func TestAScheduleIsCheckedWhenItIsSaved(t *testing.T) {
	a := newAPI(t)
	good := `"batch": {` + greeting + `, ` + recipients(1) + `}`
	for _, test := range []struct{ body, code, words string }{
		{good, "invalid_schedule", "cron or at"},
		{`"cron": "TZ=UTC", ` + good, "invalid_cron", "timezone"},
		{`"cron": "0 0 30 2 *", ` + good, "invalid_time", "never"},
		{`"at": "2020-01-01 09:00", ` + good, "invalid_time", "past"},
		{`"cron": "@daily", "timezone": "Mars", ` + good, "invalid_timezone", "Mars"},
		{`"cron": "@daily", "grace": "soon", ` + good, "invalid_schedule", "grace"},
		{`"cron": "@daily", "batch": {` + greeting + `, "recipients": [{"phone": "13800138000"}]}`, "no_recipients", "{{name}}"},
		{`"cron": "@daily"`, "invalid_schedule", "batch"},
		{`"cron": "@daily", "batch": {` + greeting + `}`, "invalid_schedule", "audience"},
		{`"cron": "@daily", "batch": {` + greeting + `, "audience": "nobody"}`, "unknown_audience", "nobody"},
		{`"cron": "@daily", "batch": {"category": "marketing", "text": "{{", ` + recipients(1) + `}`, "invalid_text", "{{name}}"},
	} {
		a.call(a.shop, "POST /v1/schedules", "{"+test.body+"}").wantProblem(422, test.code, test.words)
	}
}

func TestAScheduleKeepsALongListThroughAChangeButNotThroughAnErasure(t *testing.T) {
	a := newAPI(t)
	created := a.call(a.shop, "POST /v1/schedules", `{"cron": "0 9 * * FRI", "timezone": "Asia/Shanghai", "batch": {`+greeting+`, `+recipients(30_000)+`}}`)
	s := decode[schedule.Schedule](created, 201)
	if len(s.NextRuns) != 5 || s.NextRuns[4].Format("Mon 15:04 -07") != "Fri 09:00 +08" || s.Recipients != 30_000 || strings.Contains(created.body, "1380000") {
		t.Errorf("got %.1000s", created.body)
	}
	path := "/v1/schedules/" + s.ID.String()
	decode[schedule.Schedule](a.call(a.shop, "PATCH "+path, `{"batch": {"category": "notification", "text": "Bye {{name}}"}}`), 200)
	a.call(a.shop, "POST /v1/erasures", `{"phone": "13800000000"}`)
	run := decode[schedule.Run](a.call(a.shop, "POST "+path+"/runs", "", "Idempotency-Key", "k"), 201)
	if again := decode[schedule.Run](a.call(a.shop, "POST "+path+"/runs", "", "Idempotency-Key", "k"), 201); *again.BatchID != *run.BatchID {
		t.Error("one key made two runs")
	}
	b := decode[batch.Batch](a.call(a.shop, "GET /v1/batches/"+run.BatchID.String(), ""), 200)
	if first := decode[batch.Message](a.call(a.shop, "GET /v1/messages/"+b.ID.String()+".1", ""), 200); b.Total != 29_999 || first.Text != "Bye N1" {
		t.Errorf("%d rows, starting with %+v", b.Total, first)
	}
}
