package httpapi

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/text/language"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/fault"
)

// phrase is a refusal that an end user may come to read. A %s is how long to wait.
type phrase struct{ code, english, chinese string }

var (
	overloaded      = phrase{"overloaded", "The service is very busy. Please try again in %s.", "服务繁忙，请在%s后重试。"}
	tooManyCalls    = phrase{"rate_limited", "Too many requests. Please try again in %s.", "请求过于频繁，请在%s后重试。"}
	tooManyForPhone = phrase{"rate_limited", "This number has had too many messages. Please try again in %s.", "该号码接收短信过于频繁，请在%s后重试。"}
	quotaSpent      = phrase{"daily_quota", "Today's quota is used up. It starts again in %s.", "今日额度已用完，将在%s后恢复。"}
	budgetSpent     = phrase{"token_budget", "The budget for AI writing does not cover this. Please try again in %s.", "AI 文案额度不足，请在%s后重试。"}
	noText          = phrase{"no_text", "No text could be written just now. Please try again later, or write it yourself.", "暂时无法生成文案，请稍后重试或自行撰写。"}

	unauthorized  = phrase{"unauthorized", "The key is missing, unknown or revoked. Send it as Authorization: Bearer KEY.", "密钥缺失、无效或已吊销。请以 Authorization: Bearer KEY 发送。"}
	needsMerchant = phrase{"forbidden", "This call needs a merchant's key.", "此接口需要商户密钥。"}
	needsOperator = phrase{"forbidden", "This call needs an operator's key.", "此接口需要运营人员密钥。"}

	bannedMerchant = phrase{"banned", "This account is banned. Please contact the service's operator.", "该账户已被封禁，请联系平台运营人员。"}
	bannedAddress  = phrase{"banned", "This IP address is banned. Please contact the service's operator.", "该 IP 地址已被封禁，请联系平台运营人员。"}
	bannedPhone    = phrase{"banned", "This number is banned, and cannot be sent messages.", "该号码已被封禁，无法向其发送短信。"}
	bannedClaimant = phrase{"banned", "This number is banned, and cannot claim coupons.", "该号码已被封禁，无法领取优惠券。"}

	couponBusy = phrase{"busy", "Many people are claiming this coupon. Please try again in a moment.", "领取人数较多，请稍后重试。"}
)

var couponRefusals = map[*fault.Error]string{
	coupon.ErrSoldOut:        "很抱歉，该优惠券已领完。",
	coupon.ErrAlreadyClaimed: "该号码已达到此优惠券的领取上限。",
	coupon.ErrNotStarted:     "该优惠券尚未生效。",
	coupon.ErrEnded:          "该优惠券已过期。",
}

// inOwnLanguage gives a coupon's refusal in the caller's language, and leaves any other error alone.
func (v *visit) inOwnLanguage(err error) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok && couponRefusals[refusal] != "" {
		return v.refusal(http.StatusConflict, phrase{refusal.Code, refusal.Message, couponRefusals[refusal]})
	}
	return err
}

var languages = language.NewMatcher([]language.Tag{language.English, language.SimplifiedChinese, language.TraditionalChinese})

func (v *visit) readsChinese() bool {
	const longest = 200 // far above any browser's, and parsing is not cheap
	accepted := v.call.Header("Accept-Language")
	_, index := language.MatchStrings(languages, accepted[:min(len(accepted), longest)])
	return index > 0
}

func (v *visit) refusal(status int, why phrase) *Problem {
	tag, text := "en", why.english
	if v.readsChinese() {
		tag, text = "zh-Hans", why.chinese
	}
	v.call.SetHeader("Content-Language", tag)
	return newProblem(status, why.code, text)
}

func (v *visit) tooMany(why phrase, wait time.Duration) *Problem {
	seconds := max(int(math.Ceil(wait.Seconds())), 1)
	v.call.SetHeader("Retry-After", strconv.Itoa(seconds))
	problem := v.refusal(http.StatusTooManyRequests, why)
	problem.Detail = fmt.Sprintf(problem.Detail, spell(seconds, v.readsChinese()))
	return problem
}

// spell rounds a wait up to its largest sensible unit.
func spell(seconds int, chinese bool) string {
	count, english, hanzi := seconds, "second", "秒"
	if seconds > 2*3600 {
		count, english, hanzi = (seconds+3599)/3600, "hour", "小时"
	} else if seconds > 2*60 {
		count, english, hanzi = (seconds+59)/60, "minute", "分钟"
	}
	switch {
	case chinese:
		return strconv.Itoa(count) + hanzi
	case count == 1:
		return "1 " + english
	default:
		return fmt.Sprintf("%d %ss", count, english)
	}
}
