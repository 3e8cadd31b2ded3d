package console

import "slices"

var (
	nameField     = input("name", "Name", oneLine).required()
	textField     = input("text", "Text", manyLines).hinted("A column's name in double braces, such as {{name}}, stands for its value.")
	regionField   = input("region", "Region", oneLine).hinted("The country of numbers without a country code, such as CN.")
	merchantField = input("merchant", "Merchant", oneLine).hinted("Leave it empty for all merchants.")
	fileField     = input("file", "File", file).required()
	encodingField = oneOf("encoding", "Encoding", "", "gb18030", "big5", "shift_jis", "euc-kr", "windows-1252", "windows-1251", "utf-16le").hinted("Leave it empty for UTF-8 and for workbooks.")
	listFields    = []field{fileField, encodingField, input("phone_column", "Phone column", oneLine).hinted("Only where that is not clear."), regionField}
	categories    = []string{"marketing", "notification", "verification"} // the default is the one that heeds opt-outs
	imported      = []field{input("total", "Rows", number), input("added", "Added", number), input("updated", "Updated", number), input("skipped", "Could not be read", number)}
	resolved      = []field{input("matched", "Matched", number), input("count", "Taken", number), input("refused.expired", "Expired", number), input("refused.cancelled", "Cancelled", number)}
	selection     = []field{input("reason", "", identifier), input("kind", "", identifier), input("ids", "", commaList)}
)

const shownOnce = "Keep it now: it is not shown again."

var ruleFields = []field{
	input("route", "Route", oneLine).hinted("To limit calls: one such as POST /v1/batches, or *, admin or login."),
	input("category", "Category", oneLine).hinted("To limit messages: verification, notification, marketing or *."),
	oneOf("dimension", "Counted by", "phone", "merchant", "ip", "global"), input("limit", "Limit", number).required(),
	input("window", "Window", oneLine).required().hinted("Such as 30s, 10m or 24h."),
	oneOf("algorithm", "Algorithm", "sliding_window", "fixed_window", "token_bucket", "leaky_bucket"), input("burst", "Burst", number),
	merchantField, input("percent", "Percent of merchants", number), input("starts_at", "Starts", moment), input("ends_at", "Ends", moment),
	input("shadow", "Only count what it would refuse", tick),
}

var merchantFields = []field{
	nameField, regionField, input("timezone", "Time zone", oneLine).hinted("Such as Asia/Shanghai."), input("daily_quota", "Parts a day", number),
	input("token_budget", "Tokens a day", number), input("signature", "Signature", oneLine), input("sender", "Sender", oneLine),
	input("sending_hours", "Sending hours", oneLine).hinted("A range such as 09:00-21:00, or any, or default."),
	input("opt_out_notice", "Opt-out notice", oneLine).hinted("Its own words, or none, or default."), input("test_phones", "Test numbers", commaList),
}

var scheduleFields = []field{
	input("name", "Name", oneLine), input("cron", "Cron", oneLine).hinted("Such as 0 9 * * FRI."),
	input("at", "Or once, at", oneLine).hinted("Such as 2030-01-31 09:00."), input("timezone", "Time zone", identifier).hinted("Such as Asia/Shanghai."),
	input("batch.audience", "Audience", oneLine), oneOf("batch.category", "Category", categories...), input("batch.text", "Text", manyLines),
	input("batch.template", "Or a template", oneLine), input("batch.brief", "Or a brief", manyLines), input("batch.industry", "Industry", oneLine),
	oneOf("batch.write", "Write", "", "once", "each"), oneOf("batch.review", "Wait for approval", "", "fallback", "always", "never"), input("batch.max_parts", "Most parts", number),
	input("batch.coupon", "Coupon", identifier), input("batch.region", "Region", identifier),
	input("grace", "Grace", identifier).hinted("How late a run may still start, such as 1h."), input("expires_after", "Expires after", identifier),
}

var couponFields = []field{
	nameField, input("stock", "Stock", number).required(), input("per_user_limit", "Codes for one number", number), input("starts_at", "Starts", moment), input("ends_at", "Ends", moment),
}

var audienceFields = []field{
	input("tags", "Has all of these tags", commaList), input("any_tags", "Has one of these tags", commaList), input("without_tags", "Has none of these tags", commaList),
	input("where", "Conditions", conditions).hinted("One on each line, such as points >= 1000."), input("consent_source", "Consent from", oneLine), input("consented_after", "Consent after", moment),
}

var templateFields = []field{textField.required(), input("channels", "Approved codes", approvals).hinted("One on each line, such as aliyun=SMS_123456789.")}

const forGood = "This cannot be undone."

func named(fields []field) []field { return slices.Concat([]field{nameField}, fields) }

var actions = map[string]action{
	"batch.pause":   {label: "Pause", call: "POST /v1/batches/{id}/pause"},
	"batch.resume":  {label: "Resume", call: "POST /v1/batches/{id}/resume"},
	"batch.cancel":  {label: "Cancel the batch", call: "POST /v1/batches/{id}/cancel", warning: "What is still pending will never be sent."},
	"batch.approve": {label: "Approve", call: "POST /v1/batches/{id}/approve"},
	"batch.reword":  {label: "Send my own text", call: "POST /v1/batches/{id}/approve", fields: []field{textField.required()}},
	"batch.resend": {label: "Send again", title: "Send again to those who did not get it", call: "POST /v1/batches/{id}/resend", opens: "/batches", fields: []field{
		input("text", "New text", manyLines).hinted("Leave it empty for the old one."), input("expires_at", "Expires", moment),
		input("include_unknown", "Also those who may have got it, and so may get it twice", tick),
	}},

	"channel.pause":  {label: "Pause", call: "POST /v1/channels/{name}/pause"},
	"channel.resume": {label: "Resume", call: "POST /v1/channels/{name}/resume"},
	"channel.rate":   {label: "Set the rate", call: "PUT /v1/channels/{name}/rate", fields: []field{input("rate", "Parts a second", number).hinted("Leave it empty for the rate in the channel's URL.")}},

	"letters.replay":  {label: "Replay", call: "POST /v1/dead-letters/replay", passes: selection, tells: resolved},
	"letters.discard": {label: "Discard", call: "POST /v1/dead-letters/discard", passes: selection, tells: resolved, warning: "Their messages will count as failed."},

	"rule.create":   {label: "New rule", call: "POST /v1/rules", fields: named(ruleFields)},
	"rule.edit":     {label: "Edit", call: "PATCH /v1/rules/{name}", load: "/v1/rules/{name}", within: "rule.", fields: ruleFields},
	"rule.delete":   {label: "Delete", call: "DELETE /v1/rules/{name}", warning: "Its history stays, and a rollback brings it back."},
	"rule.rollback": {label: "Roll back to this", call: "POST /v1/rules/{name}/rollback", passes: []field{input("version", "", number)}},
	"rule.approve":  {label: "Approve", call: "POST /v1/rules/{name}/versions/{version}/approve"},
	"rule.reject":   {label: "Reject", call: "POST /v1/rules/{name}/versions/{version}/reject"},

	"ban.create": {label: "New ban", call: "POST /v1/bans", fields: []field{
		oneOf("kind", "Kind", "phone", "ip", "merchant"), input("value", "Value", oneLine).required(), input("reason", "Reason", oneLine), input("expires_at", "Until", moment), regionField,
	}},
	"ban.import": {label: "Import", call: "POST /v1/bans/import", tells: imported, fields: slices.Concat([]field{oneOf("kind", "Kind", "phone", "ip", "merchant"), input("reason", "Reason", oneLine)}, listFields)},
	"ban.lift":   {label: "Lift", call: "DELETE /v1/bans/{id}"},

	"optout.add":    {label: "Add", title: "Stop marketing to a number", call: "POST /v1/opt-outs/import", tells: imported, fields: []field{input("phones", "Numbers", commaList).required()}},
	"optout.import": {label: "Import", call: "POST /v1/opt-outs/import", tells: imported, fields: listFields},
	"optout.remove": {label: "Remove", call: "DELETE /v1/opt-outs/{phone}", warning: "This number may get marketing again."},

	"schedule.create": {label: "New schedule", call: "POST /v1/schedules", fields: scheduleFields, opens: "/schedules"},
	"schedule.edit":   {label: "Edit", call: "PATCH /v1/schedules/{id}", load: "/v1/schedules/{id}", fields: scheduleFields},
	"schedule.pause":  {label: "Pause", call: "POST /v1/schedules/{id}/pause"},
	"schedule.resume": {label: "Resume", call: "POST /v1/schedules/{id}/resume"},
	"schedule.run":    {label: "Run now", call: "POST /v1/schedules/{id}/runs", warning: "This sends its batch now, beside the due times."},
	"schedule.delete": {label: "Delete", call: "DELETE /v1/schedules/{id}", warning: forGood},

	"coupon.create": {label: "New coupon", call: "POST /v1/coupons", fields: couponFields},
	"coupon.edit":   {label: "Edit", call: "PATCH /v1/coupons/{id}", load: "/v1/coupons/{id}", fields: couponFields},
	"coupon.redeem": {label: "Redeem", call: "POST /v1/coupon-codes/{code}/redeem"},

	"audience.create": {label: "New audience", call: "POST /v1/audiences", fields: named(audienceFields)},
	"audience.edit":   {label: "Edit", call: "PUT /v1/audiences/{name}", load: "/v1/audiences/{name}", fields: audienceFields},
	"audience.delete": {label: "Delete", call: "DELETE /v1/audiences/{name}", warning: forGood},
	"contact.import": {label: "Import contacts", call: "POST /v1/contacts/import", tells: imported, fields: slices.Concat(listFields, []field{
		input("tags", "Tags", oneLine), input("consent_source", "Consent from", oneLine).hinted("Where they agreed to marketing."), oneOf("date_order", "Order of dates", "", "dmy", "mdy", "ymd"),
	})},
	"contact.delete": {label: "Delete", call: "DELETE /v1/contacts/{phone}", warning: forGood},

	"template.create": {label: "New template", call: "POST /v1/templates", fields: named(templateFields)},
	"template.edit":   {label: "Edit", call: "PUT /v1/templates/{name}", load: "/v1/templates/{name}", fields: templateFields},
	"template.delete": {label: "Delete", call: "DELETE /v1/templates/{name}", warning: forGood},

	"prompt.edit":    {label: "Edit", call: "POST /v1/prompts", load: "/v1/prompts/latest", fields: []field{input("text", "Prompt", manyLines).required().hinted("It may use {{industry}}, {{banned_words}} and {{length}}.")}},
	"prompt.restore": {label: "Roll back to this", call: "POST /v1/prompts/{version}/restore"},
	"preset.set": {label: "Set a preset", call: "PUT /v1/presets/{industry}/{language}", fields: []field{
		input("industry", "Industry", oneLine).required(), oneOf("language", "Language", "en", "zh"), input("text", "Text", manyLines).required(),
	}},
	"preset.delete": {label: "Delete", call: "DELETE /v1/presets/{industry}/{language}", warning: forGood},

	"word.add":    {label: "Add", title: "Add words", call: "POST /v1/words", fields: []field{input("words", "Words", commaList).required(), merchantField}},
	"word.import": {label: "Import", call: "POST /v1/words", tells: imported, fields: []field{fileField, encodingField, merchantField}},
	"word.remove": {label: "Remove", call: "DELETE /v1/words/{word}?merchant={merchant}"},

	"merchant.create": {label: "New merchant", call: "POST /v1/merchants", fields: merchantFields, tells: []field{input("key", "Key", oneLine).hinted(shownOnce)}},
	"merchant.edit":   {label: "Edit", call: "PATCH /v1/merchants/{id}", load: "/v1/merchants/{id}", fields: merchantFields},
	"key.create": {label: "New key", call: "POST /v1/keys", tells: []field{input("key", "Key", oneLine).hinted(shownOnce)}, fields: []field{
		input("merchant", "For the merchant", oneLine), input("operator", "Or for the operator", oneLine),
	}},
	"key.revoke": {label: "Revoke", call: "POST /v1/keys/{id}/revoke", warning: forGood},

	"webhook.create": {label: "New webhook", call: "POST /v1/webhooks", tells: []field{input("secret", "Secret", oneLine).hinted(shownOnce)}, fields: []field{
		input("url", "Address", oneLine).required(), input("events", "Events", commaList).hinted("Leave it empty for all."),
	}},
	"webhook.edit": {label: "Edit", call: "PATCH /v1/webhooks/{id}", load: "/v1/webhooks/{id}", fields: []field{
		input("url", "Address", oneLine).required(), input("events", "Events", commaList), input("disabled", "Disabled", tick),
	}},
	"webhook.test":   {label: "Send a test", call: "POST /v1/webhooks/{id}/test"},
	"webhook.delete": {label: "Delete", call: "DELETE /v1/webhooks/{id}", warning: forGood},
}
