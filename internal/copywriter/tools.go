package copywriter

import (
	"context"
	"encoding/json"
	"time"

	"github.com/volley/volley/ai"
)

const toolTimeout = 2 * time.Second

// tools are bound to the commission's merchant.
func (j *job) tools() []ai.Tool {
	return []ai.Tool{
		tool(j, "get_sms_quota", "How many SMS parts the merchant may still send today.", func(ctx context.Context) (map[string]int64, error) {
			status, err := j.smsQuota(ctx, j.MerchantID)
			return map[string]int64{"daily_limit": status.Limit, "remaining": status.BulkRemaining}, err
		}),
		tool(j, "get_compliance_rules", "The campaign's dates, its banned words, and how long the text may be.", func(context.Context) (rules, error) {
			campaign := j.Campaign
			campaign.BannedWords, campaign.MaxParts = j.bannedWords, j.maxParts()
			return rules{campaign, j.room(), j.sample("<text>")}, nil
		}),
	}
}

type rules struct {
	Campaign
	Length string `json:"max_length"`
	SentAs string `json:"sent_as"`
}

// tool puts a look-up behind the tools' breaker. When it fails, the model writes without it.
func tool[T any](j *job, name, description string, look func(context.Context) (T, error)) ai.Tool {
	return ai.Tool{Name: name, Description: description, Call: func(ctx context.Context) string {
		ctx, cancel := context.WithTimeout(ctx, toolTimeout)
		defer cancel()
		result, err := j.toolBreakers[name].Execute(func() ([]byte, error) {
			found, err := look(ctx)
			if err != nil {
				return nil, err
			}
			return json.Marshal(found)
		})
		if err != nil {
			j.Logger.WarnContext(ctx, "a model's tool failed", "tool", name, "error", err)
			return `{"error": "not available just now; write without it"}`
		}
		return string(result)
	}}
}
