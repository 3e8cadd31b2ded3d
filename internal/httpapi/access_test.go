package httpapi_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/webhook"
)

// whoMayCall has every route under /v1/, as its methods and its path. A new one has to be decided here.
var whoMayCall = map[string]string{
	"merchants": `
		POST:batches  POST:batches/preview  POST:batches/preview/skipped  POST:columns  POST:measurements  POST:batches/test
		POST:batches/{id}/approve  POST:batches/{id}/resend  POST:batches/{id}/resend/preview  POST:messages  GET:quota
		POST:generations  POST:contacts/import  GET:contacts  GET,PUT,DELETE:contacts/{phone}  GET:opt-outs
		PUT,GET,DELETE:opt-outs/{phone}  POST:opt-outs/import  GET:opt-outs/export  POST,GET:webhooks  GET,PATCH,DELETE:webhooks/{id}
		POST:webhooks/{id}/test  POST,GET:schedules  GET,PATCH,DELETE:schedules/{id}  POST:schedules/{id}/pause
		POST:schedules/{id}/resume  POST,GET:schedules/{id}/runs  POST,GET:coupons  GET,PATCH:coupons/{id}
		POST,GET:coupons/{id}/claims  GET:coupon-codes/{code}  POST:coupon-codes/{code}/redeem  POST,GET:audiences
		GET,PUT,DELETE:audiences/{name}  POST,GET:templates  GET,PUT,DELETE:templates/{name}`,
	"either": `
		GET:batches  GET:batches/{id}  GET:batches/{id}/messages  GET:batches/{id}/export  POST:batches/{id}/pause
		POST:batches/{id}/resume  POST:batches/{id}/cancel  GET:messages  GET:messages/{id}  GET:generations  GET:generations/{id}
		POST,GET:generation-tasks  GET:generation-tasks/{id}  GET:generation-tasks/{id}/items  GET:token-usage  GET:replies  GET:me
		POST:console-links  GET:activity  GET:audit-log  GET:usage  POST:erasures`,
	"operators": `
		POST,GET:prompts  GET:prompts/latest  POST:prompts/{version}/restore  GET:presets  PUT,DELETE:presets/{industry}/{language}
		POST,GET:words  DELETE:words/{word}  GET:health  GET,PUT:retention  POST,GET:merchants  GET,PATCH:merchants/{merchant}
		GET:merchants/{merchant}/quota  POST,GET:keys  POST:keys/{id}/revoke  GET:channels  POST:channels/{name}/pause
		POST:channels/{name}/resume  PUT:channels/{name}/rate  POST,GET:rules  GET,PATCH,DELETE:rules/{name}
		GET:rules/{name}/versions  POST:rules/{name}/rollback  POST:rules/{name}/versions/{version}/approve
		POST:rules/{name}/versions/{version}/reject  GET:refusals  POST,GET:bans  POST:bans/import  DELETE:bans/{id}
		GET:dead-letters  GET:dead-letters/causes  GET:dead-letters/{id}  POST:dead-letters/replay  POST:dead-letters/discard`,
}

func routeTable() map[string]string {
	table := map[string]string{}
	for who, routes := range whoMayCall {
		for route := range strings.FieldsSeq(routes) {
			methods, path, _ := strings.Cut(route, ":")
			for method := range strings.SplitSeq(methods, ",") {
				table[method+" /v1/"+path] = who
			}
		}
	}
	return table
}

func TestWhoMayCallWhat(t *testing.T) {
	a := newAPI(t)
	b := decode[batch.Batch](a.call(a.shop, "POST /v1/batches", `{`+greeting+`, `+recipients(1)+`}`), 202)
	rival := a.newMerchant("rival").Secret
	a.call(a.operator, "PATCH /v1/rules/failed-logins", `{"limit": 1000}`)
	// The shop has one of each thing. A rival's PUT makes its own.
	phones := map[string]string{"get": "13800138000", "delete": "13800138000", "put": "13800138001"}
	bodies := map[string]string{"put /v1/templates/{name}": `{"text": "x"}`, "put /v1/audiences/{name}": "{}", "put /v1/contacts/{phone}": "{}",
		"patch /v1/schedules/{id}": "{}", "patch /v1/coupons/{id}": "{}", "patch /v1/webhooks/{id}": "{}", "post /v1/coupons/{id}/claims": `{"phone": "13800138000"}`}
	couponPath := a.newCoupon(`"stock": 5`)
	code := decode[coupon.Code](a.claim(couponPath, 1), 201)
	plan := decode[schedule.Schedule](a.call(a.shop, "POST /v1/schedules", `{"cron": "@daily", "batch": {`+greeting+`, `+recipients(1)+`}}`), 201)
	hook := decode[webhook.Webhook](a.call(a.shop, "POST /v1/webhooks", `{"url": "https://shop.example/volley"}`), 201)
	generation := decode[copywriter.Generation](a.generate(""), 200)
	task := decode[copytask.Task](a.call(a.shop, "POST /v1/generation-tasks", `{"items": [{"brief": "Hi"}]}`), 202)
	a.call(rival, "POST /v1/generation-tasks", `{"items": [{"brief": "Hi", "merchant": "shop"}]}`).wantProblem(422, "forbidden", "operator")
	ids := map[string]string{"generations": generation.ID.String(), "generation-tasks": task.ID.String(),
		"webhooks": hook.ID.String(), "messages": b.ID.String() + ".1", "coupons": code.CouponID.String(), "schedules": plan.ID.String()}
	a.call(rival, "POST /v1/batches", fmt.Sprintf(`{"category": "marketing", "text": "{{coupon}}", "coupon": %q, %s}`, code.CouponID, recipients(1))).
		wantProblem(422, "unknown_coupon", "no coupon")
	decode[json.RawMessage](a.call(a.shop, "POST /v1/templates", `{"name": "admin", "text": "Hi"}`), 201)
	decode[json.RawMessage](a.call(a.shop, "POST /v1/audiences", `{"name": "admin"}`), 201)
	decode[json.RawMessage](a.call(a.shop, "PUT /v1/contacts/13800138000", `{}`), 200)
	decode[json.RawMessage](a.call(a.shop, "PUT /v1/opt-outs/13800138000", ""), 200)
	for _, path := range []string{"templates", "audiences", "contacts", "opt-outs", "usage", "coupons", "schedules", "webhooks", "generations", "generation-tasks", "token-usage", "audit-log"} {
		if rivals := a.messages(rival, "/v1/"+path); len(rivals) != 0 {
			t.Errorf("a rival sees %d %s", len(rivals), path)
		}
	}
	a.call(rival, "POST /v1/batches", `{"category": "marketing", "text": "x", "audience": "admin"}`).wantProblem(422, "unknown_audience", "admin")
	a.call(rival, "GET /v1/usage?merchant=shop", "").wantProblem(403, "forbidden", "operator")
	if erased := a.call(rival, "POST /v1/erasures", `{"phone": "13800000000"}`).body; !strings.Contains(erased, `"messages":0`) {
		t.Errorf("a rival's erasure: %s", erased)
	}

	shops := append(slices.Collect(maps.Values(ids)), b.ID.String(), b.MerchantID.String(), code.Code)
	spec := decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](a.call("", "GET /openapi.json", ""), 200)
	if !strings.Contains(string(spec.Paths["/v1/batches"]["post"]), "multipart/form-data") {
		t.Error("the upload is not described")
	}
	table := routeTable()
	for path, methods := range spec.Paths {
		for method := range methods {
			name := strings.ToUpper(method) + " " + path
			who, listed := table[name]
			if delete(table, name); !listed {
				t.Errorf("%s is not in the table of who may call it", name)
				continue
			}
			id := cmp.Or(ids[strings.Split(path, "/")[2]], b.ID.String())
			route := strings.NewReplacer("{id}", id, "{merchant}", "shop", "{name}", "admin", "{version}", "1", "{phone}", phones[method], "{code}", code.Code).Replace(name)
			if name == "GET /v1/coupons/{id}/claims" {
				route += "?phone=13800000001"
			}
			for _, key := range []string{"", "vmk_unknown"} {
				a.call(key, route, "{}").wantProblem(401, "unauthorized", "key")
			}

			switch r := a.call(rival, route, bodies[method+" "+path]); {
			case who == "operators":
				r.wantProblem(403, "forbidden", "operator")
			case strings.Contains(path, "{") && (method != "put" || !strings.Contains(path, "{phone}")):
				r.wantProblem(404, "not_found", "no such")
			case r.status >= 500 || slices.ContainsFunc(shops, func(own string) bool { return strings.Contains(r.body, own) }):
				t.Errorf("%s gives a rival %d %s", route, r.status, r.body)
			}
			if who == "merchants" {
				a.call(a.operator, route, "").wantProblem(403, "forbidden", "merchant")
			} else if who == "either" && slices.Contains([]int{403, 404}, a.call(a.operator, route, "").status) {
				t.Errorf("%s is hidden from an operator", route)
			}
		}
	}
	if len(table) > 0 {
		t.Errorf("there are no such routes: %v", table)
	}
	for _, path := range []string{"/v1/batches?limit=5", "/v1/messages?phone=+8613800000000"} {
		if own, rivals, all := len(a.messages(a.shop, path)), len(a.messages(rival, path)), len(a.messages(a.operator, path)); own != 1 || rivals != 0 || all != 1 {
			t.Errorf("%s shows %d to its owner, %d to a rival and %d to an operator", path, own, rivals, all)
		}
	}
}
