package httpapi

import (
	"net/http"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"

	"github.com/volley/volley/internal/webhook"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/internal/schedule"
)

func (s *server) routes() {
	const get, post, put, patch, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete

	route(s, merchants, post, "/v1/batches", http.StatusAccepted, "Send a batch", s.createBatch)
	route(s, merchants, post, "/v1/batches/preview", http.StatusOK, "See what a batch would do", s.previewBatch)
	route(s, merchants, post, "/v1/batches/preview/skipped", http.StatusOK, "Download the rows that a batch would leave out", s.previewSkipped)
	route(s, merchants, post, "/v1/columns", http.StatusOK, "See a file's columns", s.findColumns)
	route(s, merchants, post, "/v1/measurements", http.StatusOK, "Count a text's parts", s.measure)
	route(s, merchants, post, "/v1/batches/test", http.StatusAccepted, "Send a batch's first text to your test numbers", s.testBatch)
	route(s, anyKey, get, "/v1/batches", http.StatusOK, "List batches", s.listBatches)
	route(s, anyKey, get, "/v1/batches/{id}", http.StatusOK, "Get a batch", s.getBatch)
	route(s, anyKey, get, "/v1/batches/{id}/messages", http.StatusOK, "List the messages of a batch", s.listMessages)
	route(s, anyKey, get, "/v1/batches/{id}/export", http.StatusOK, "Download a batch as CSV", s.exportBatch)
	route(s, anyKey, post, "/v1/batches/{id}/pause", http.StatusOK, "Pause a batch", s.controlBatch((*batch.Header).Pause))
	route(s, anyKey, post, "/v1/batches/{id}/resume", http.StatusOK, "Resume a batch", s.controlBatch((*batch.Header).Resume))
	route(s, anyKey, post, "/v1/batches/{id}/cancel", http.StatusOK, "Cancel a batch", s.controlBatch((*batch.Header).Cancel))
	route(s, merchants, post, "/v1/batches/{id}/approve", http.StatusOK, "Approve what has been written for a batch", s.approveBatch)
	route(s, merchants, post, "/v1/batches/{id}/resend", http.StatusAccepted, "Send again to those who did not get it", s.resendBatch)
	route(s, merchants, post, "/v1/batches/{id}/resend/preview", http.StatusOK, "See what sending again would do", s.previewResend)
	route(s, merchants, post, "/v1/messages", http.StatusAccepted, "Send one message", s.createMessage)
	route(s, merchants, get, "/v1/quota", http.StatusOK, "Get today's quota", s.getOwnQuota)
	route(s, anyKey, get, "/v1/messages", http.StatusOK, "Find messages", s.findMessages)
	route(s, anyKey, get, "/v1/messages/{id}", http.StatusOK, "Get a message", s.getMessage)

	route(s, merchants, post, "/v1/generations", http.StatusOK, "Have a text written", s.generate)
	route(s, anyKey, get, "/v1/generations", http.StatusOK, "List generations", s.listGenerations)
	route(s, anyKey, get, "/v1/generations/{id}", http.StatusOK, "Get a generation", readInScope(s, "generation", copywriter.Get))
	route(s, anyKey, post, "/v1/generation-tasks", http.StatusAccepted, "Have many briefs written", s.createTask)
	route(s, anyKey, get, "/v1/generation-tasks", http.StatusOK, "List generation tasks", s.listTasks)
	route(s, anyKey, get, "/v1/generation-tasks/{id}", http.StatusOK, "Get a generation task", readInScope(s, "task", copytask.Get))
	route(s, anyKey, get, "/v1/generation-tasks/{id}/items", http.StatusOK, "List a task's briefs and texts", s.listTaskItems)
	route(s, anyKey, get, "/v1/token-usage", http.StatusOK, "Get tokens and their cost by day, merchant and model", s.getTokenUsage)
	route(s, operators, post, "/v1/prompts", http.StatusCreated, "Put a new prompt in force", s.setPrompt)
	route(s, operators, get, "/v1/prompts", http.StatusOK, "List the prompt's versions", s.listPrompts)
	route(s, operators, get, "/v1/prompts/latest", http.StatusOK, "Get the prompt in force", s.getPrompt)
	route(s, operators, post, "/v1/prompts/{version}/restore", http.StatusOK, "Put an earlier prompt in force", s.restorePrompt)
	route(s, operators, get, "/v1/presets", http.StatusOK, "List presets", s.listPresets)
	route(s, operators, put, "/v1/presets/{industry}/{language}", http.StatusOK, "Add or replace a preset", s.setPreset)
	route(s, operators, del, "/v1/presets/{industry}/{language}", http.StatusOK, "Delete a preset", s.deletePreset)
	route(s, operators, post, "/v1/words", http.StatusOK, "Add sensitive words", s.addWords)
	route(s, operators, get, "/v1/words", http.StatusOK, "List sensitive words", s.listWords)
	route(s, operators, del, "/v1/words/{word}", http.StatusOK, "Remove a sensitive word", s.removeWord)

	route(s, merchants, post, "/v1/contacts/import", http.StatusOK, "Import contacts", s.importContacts)
	route(s, merchants, get, "/v1/contacts", http.StatusOK, "List contacts", s.listContacts)
	route(s, merchants, get, "/v1/contacts/{phone}", http.StatusOK, "Get a contact", ofPhone(s, audience.GetContact))
	route(s, merchants, put, "/v1/contacts/{phone}", http.StatusOK, "Add or replace a contact", s.putContact)
	route(s, merchants, del, "/v1/contacts/{phone}", http.StatusOK, "Delete a contact", ofPhone(s, audience.DeleteContact))
	s.audiences().routes(s, "/v1/audiences")
	templates.routes(s, "/v1/templates")
	route(s, merchants, get, "/v1/opt-outs", http.StatusOK, "List opt-outs", s.listOptOuts)
	route(s, merchants, put, "/v1/opt-outs/{phone}", http.StatusOK, "Stop marketing to a number", ofPhone(s, s.putOptOut))
	route(s, merchants, get, "/v1/opt-outs/{phone}", http.StatusOK, "Get a number's opt-out", ofPhone(s, optout.Get))
	route(s, merchants, post, "/v1/opt-outs/import", http.StatusOK, "Stop marketing to many", s.importOptOuts)
	route(s, merchants, get, "/v1/opt-outs/export", http.StatusOK, "Download opt-outs as CSV", s.exportOptOuts)
	route(s, merchants, del, "/v1/opt-outs/{phone}", http.StatusOK, "Undo an opt-out", ofPhone(s, optout.Remove))
	route(s, anyKey, get, "/v1/replies", http.StatusOK, "List replies", s.listReplies)

	route(s, merchants, post, "/v1/webhooks", http.StatusCreated, "Create a webhook", s.createWebhook)
	route(s, merchants, get, "/v1/webhooks", http.StatusOK, "List webhooks", newestFirst(s, webhook.List, func(w webhook.Webhook) uuid.UUID { return w.ID }))
	route(s, merchants, get, "/v1/webhooks/{id}", http.StatusOK, "Get a webhook", readOwn(s, "webhook", webhook.Get))
	route(s, merchants, patch, "/v1/webhooks/{id}", http.StatusOK, "Change a webhook", s.updateWebhook)
	route(s, merchants, del, "/v1/webhooks/{id}", http.StatusOK, "Delete a webhook", changeOwn(s, "webhook", webhook.Delete))
	route(s, merchants, post, "/v1/webhooks/{id}/test", http.StatusAccepted, "Have a webhook called", changeOwn(s, "webhook", webhook.Test))

	route(s, merchants, post, "/v1/schedules", http.StatusCreated, "Create a schedule", s.createSchedule)
	route(s, merchants, get, "/v1/schedules", http.StatusOK, "List schedules", newestFirst(s, schedule.List, func(v schedule.Schedule) uuid.UUID { return v.ID }))
	route(s, merchants, get, "/v1/schedules/{id}", http.StatusOK, "Get a schedule", readOwn(s, "schedule", schedule.Get))
	route(s, merchants, patch, "/v1/schedules/{id}", http.StatusOK, "Change a schedule", s.updateSchedule)
	route(s, merchants, del, "/v1/schedules/{id}", http.StatusOK, "Delete a schedule", changeOwn(s, "schedule", schedule.Delete))
	route(s, merchants, post, "/v1/schedules/{id}/pause", http.StatusOK, "Pause a schedule", changeOwn(s, "schedule", schedule.Pause))
	route(s, merchants, post, "/v1/schedules/{id}/resume", http.StatusOK, "Resume a schedule", changeOwn(s, "schedule", schedule.Resume))
	route(s, merchants, post, "/v1/schedules/{id}/runs", http.StatusCreated, "Run a schedule now", s.runSchedule)
	route(s, merchants, get, "/v1/schedules/{id}/runs", http.StatusOK, "List a schedule's runs", s.listRuns)

	route(s, merchants, post, "/v1/coupons", http.StatusCreated, "Create a coupon", s.createCoupon)
	route(s, merchants, get, "/v1/coupons", http.StatusOK, "List coupons", newestFirst(s, coupon.List, func(c coupon.Coupon) uuid.UUID { return c.ID }))
	route(s, merchants, get, "/v1/coupons/{id}", http.StatusOK, "Get a coupon", readOwn(s, "coupon", coupon.Get))
	route(s, merchants, patch, "/v1/coupons/{id}", http.StatusOK, "Change a coupon", s.updateCoupon)
	route(s, merchants, post, "/v1/coupons/{id}/claims", http.StatusCreated, "Claim a code", s.claimCoupon)
	route(s, merchants, get, "/v1/coupons/{id}/claims", http.StatusOK, "List a number's codes", s.listCodes)
	route(s, merchants, get, "/v1/coupon-codes/{code}", http.StatusOK, "Look a code up", s.getCode)
	route(s, merchants, post, "/v1/coupon-codes/{code}/redeem", http.StatusOK, "Redeem a code", s.redeemCode)

	route(s, anyKey, get, "/v1/me", http.StatusOK, "See whose key this is", s.getMe)
	route(s, anyKey, post, "/v1/console-links", http.StatusCreated, "Make a link that logs in to the console", s.createConsoleLink)
	route(s, anyKey, get, "/v1/activity", http.StatusOK, "Get sends, refusals, backlog and AI cost over time", s.getActivity)
	route(s, operators, get, "/v1/health", http.StatusOK, "Get the nodes, their servers and breakers, and the alerts", s.getHealth)
	route(s, anyKey, get, "/v1/audit-log", http.StatusOK, "List who changed what", s.listAudit)
	route(s, anyKey, get, "/v1/usage", http.StatusOK, "Get usage by day, merchant and channel", s.getUsage)
	route(s, anyKey, post, "/v1/erasures", http.StatusOK, "Erase one person's data", s.erase)
	route(s, operators, get, "/v1/retention", http.StatusOK, "Get the retention", s.getRetention)
	route(s, operators, put, "/v1/retention", http.StatusOK, "Set the retention", s.setRetention)

	route(s, operators, post, "/v1/merchants", http.StatusCreated, "Create a merchant", s.createMerchant)
	route(s, operators, get, "/v1/merchants", http.StatusOK, "List merchants", s.listMerchants)
	route(s, operators, get, "/v1/merchants/{merchant}", http.StatusOK, "Get a merchant", s.getMerchant)
	route(s, operators, patch, "/v1/merchants/{merchant}", http.StatusOK, "Change a merchant", s.updateMerchant)
	route(s, operators, get, "/v1/merchants/{merchant}/quota", http.StatusOK, "Get a merchant's quota for today", s.getQuota)
	route(s, operators, post, "/v1/keys", http.StatusCreated, "Create a key", s.createKey)
	route(s, operators, get, "/v1/keys", http.StatusOK, "List keys", s.listKeys)
	route(s, operators, post, "/v1/keys/{id}/revoke", http.StatusOK, "Revoke a key", s.revokeKey)

	route(s, operators, get, "/v1/channels", http.StatusOK, "List channels", s.listChannels)
	route(s, operators, post, "/v1/channels/{name}/pause", http.StatusOK, "Pause a channel", s.pauseChannel(true))
	route(s, operators, post, "/v1/channels/{name}/resume", http.StatusOK, "Resume a channel", s.pauseChannel(false))
	route(s, operators, put, "/v1/channels/{name}/rate", http.StatusOK, "Set a channel's rate", s.paceChannel)

	route(s, operators, post, "/v1/rules", http.StatusCreated, "Create a rule", s.createRule)
	route(s, operators, get, "/v1/rules", http.StatusOK, "List rules", s.listRules)
	route(s, operators, get, "/v1/rules/{name}", http.StatusOK, "Get a rule", s.getRule)
	route(s, operators, patch, "/v1/rules/{name}", http.StatusOK, "Change a rule", s.updateRule)
	route(s, operators, del, "/v1/rules/{name}", http.StatusOK, "Delete a rule", s.deleteRule)
	route(s, operators, get, "/v1/rules/{name}/versions", http.StatusOK, "List a rule's versions", s.listVersions)
	route(s, operators, post, "/v1/rules/{name}/rollback", http.StatusOK, "Go back to an earlier version", s.rollBackRule)
	route(s, operators, post, "/v1/rules/{name}/versions/{version}/approve", http.StatusOK, "Approve a change", s.decideRule(rule.Applied))
	route(s, operators, post, "/v1/rules/{name}/versions/{version}/reject", http.StatusOK, "Reject a change", s.decideRule(rule.Rejected))
	route(s, operators, get, "/v1/refusals", http.StatusOK, "Count refusals by rule and day", s.listRefusals)

	route(s, operators, post, "/v1/bans", http.StatusCreated, "Ban a phone, an address or a merchant", s.createBan)
	route(s, operators, post, "/v1/bans/import", http.StatusOK, "Ban many", s.importBans)
	route(s, operators, get, "/v1/bans", http.StatusOK, "List the bans in force", s.listBans)
	route(s, operators, del, "/v1/bans/{id}", http.StatusOK, "Lift a ban", s.liftBan)

	route(s, operators, get, "/v1/dead-letters", http.StatusOK, "List dead letters", s.listDeadLetters)
	route(s, operators, get, "/v1/dead-letters/causes", http.StatusOK, "Count dead letters by cause", s.listCauses)
	route(s, operators, get, "/v1/dead-letters/{id}", http.StatusOK, "Get a dead letter", s.getDeadLetter)
	route(s, operators, post, "/v1/dead-letters/replay", http.StatusOK, "Replay dead letters", s.replay)
	route(s, operators, post, "/v1/dead-letters/discard", http.StatusOK, "Discard dead letters", s.discard)
}
