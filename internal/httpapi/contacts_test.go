package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
)

func (a *api) importContacts(fields ...string) reply {
	body, header := form(fields...)
	return a.call(a.shop, "POST /v1/contacts/import", body, header...)
}

func TestAnImportMergesAndKeepsTheFirstConsent(t *testing.T) {
	a := newAPI(t)
	first := decode[audience.Imported](a.importContacts("tags", "Members", "consent_source", "form", "file", `Mobile;First Name;Tags;Consent date
13800138001;Wei;VIP、gold;2024年2月13日
13800138002;Fang;;
12345;Nobody;;
13800138003;Lei;;someday
13800138001;;new;2024/2/13
`), 200)
	if got := fmt.Sprint(first.Total, first.Added, first.Updated, first.Skipped, first.Problems[0].Line, first.Problems[1].Reason); got != "5 2 1 2 4invalid_time" {
		t.Errorf("got %+v", first)
	}
	decode[audience.Imported](a.call(a.shop, "POST /v1/contacts/import",
		`{"contacts": [{"phone": "13800138001", "tags": ["again"], "attributes": {"city": "Xi'an"}, "consent": {"source": "till"}}]}`), 200)
	decode[audience.Imported](a.importContacts("file", "phone,line,state,reason,detail\n'+8613800138001,2,sent,,"), 200)
	c := decode[audience.Contact](a.call(a.shop, "GET /v1/contacts/+8613800138001", ""), 200)
	if got := fmt.Sprint(c.Tags, c.Attributes, " ", c.Consent.Source, c.Consent.At.Format(" 2006-01-02")); got != "[again gold members new vip] map[city:Xi'an first_name:Wei] form 2024-02-13" {
		t.Errorf("got %s", got)
	}
}

func TestAnImportWithAnUnclearDateStoresNothing(t *testing.T) {
	a := newAPI(t)
	file := "phone,consent_source,consent_at\n"
	for i := range 6000 {
		file += fmt.Sprintf("%d,shop,2024-01-01\n", 13800000000+i)
	}
	file += "13900000000,shop,01/02/2024\n"
	a.importContacts("file", file).wantProblem(422, "ambiguous_date", `line 6002: "01/02/2024"`)
	if stored := testenv.Count(t, a.db, `SELECT count(*) FROM contacts`); stored != 0 {
		t.Errorf("%d contacts were stored", stored)
	}
	decode[audience.Imported](a.importContacts("file", file, "date_order", "dmy"), 200)
	decode[httpapi.Audience](a.call(a.shop, "POST /v1/audiences", `{"name": "all"}`), 201)
	if b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", `{"category": "marketing", "text": "Hi", "audience": "all"}`), 202); b.Counts[batch.Pending] != 6001 {
		t.Errorf("got %v", b.Counts)
	}
}

func TestFilters(t *testing.T) {
	a := newAPI(t)
	decode[audience.Imported](a.importContacts("file", `phone,tags,points,City,consent_source,consent_at
13800138001,"vip,staff",900,Shanghai,form,2024-01-01
13800138002,vip,1000,shanghai,till,2025-01-01
13800138003,,"¥10,000.50",Beijing,,
13800138004,new,,,,
13800138005,vip,,,No,
`), 200)
	decode[httpapi.Audience](a.call(a.shop, "POST /v1/audiences", `{"name": "会员"}`), 201)
	where := func(attribute, op, value string) string {
		return fmt.Sprintf(`"where": [{"attribute": %q, "op": %q, "value": %q}]`, attribute, op, value)
	}
	for filter, want := range map[string]string{
		``: "1234", `"tags": ["VIP"], "without_tags": ["staff"]`: "2", `"any_tags": ["new", "staff"]`: "14",
		`"consent_source": "Form"`: "1", `"consented_after": "2024-06-01T00:00:00Z"`: "2",
		where("points", ">=", "1000"): "23", where("points", "<", "1000"): "1", where("city", "=", "SHANGHAI"): "12",
		where("city", "!=", ""): "123", where("city", "contains", "jing"): "3", where("city", "<=", "C"): "3",
	} {
		saved := decode[httpapi.Audience](a.call(a.shop, "PUT /v1/audiences/会员", "{"+filter+"}"), 200)
		got := ""
		for _, c := range a.messages(a.shop, "/v1/contacts?limit=1&audience=%E4%BC%9A%E5%91%98") {
			got += strings.TrimPrefix(c.Phone, "+861380013800")
		}
		if got != want || *saved.Contacts != len(want) {
			t.Errorf("%s selects %s, counted as %d; want %s", filter, got, *saved.Contacts, want)
		}
	}
	a.call(a.shop, "PUT /v1/audiences/会员", `{"tags": [" "]}`).wantProblem(422, "invalid_filter", "empty")
	a.call(a.shop, "POST /v1/audiences", `{"name": "会员"}`).wantProblem(409, "name_taken", "会员")
	a.call(a.shop, "POST /v1/templates", `{"name": "a/b", "text": "x"}`).wantProblem(422, "invalid_name", "letters")
	a.call(a.shop, "POST /v1/templates", `{"name": "a", "text": "{{x"}`).wantProblem(422, "invalid_text", "{{name}}")
}
