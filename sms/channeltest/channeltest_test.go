package channeltest_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/volley/volley/internal/fakecarrier"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/aliyun"
	"github.com/volley/volley/sms/channeltest"
	"github.com/volley/volley/sms/gateway"
	"github.com/volley/volley/sms/smpp"
	"github.com/volley/volley/sms/smpp/smpptest"
	"github.com/volley/volley/sms/twilio"
)

func overHTTP[C sms.Channel](protocol fakecarrier.Protocol, open func(*url.URL, sms.Env) (C, error), lacks ...sms.Outcome) channeltest.Suite {
	return channeltest.Suite{Lacks: lacks, Start: func(t *testing.T, env sms.Env, script channeltest.Script) channeltest.Carrier {
		fake := protocol.Start(t, env.PublicURL, script)
		address, _ := url.Parse(fake.ChannelURL("rate=unlimited"))
		channel, err := open(address, env)
		testenv.Check(t, err)
		return channeltest.Carrier{
			Channel: channel, Stop: fake.Close,
			Report: func(m sms.Message, _ sms.Result, delivery sms.Delivery) *http.Request {
				log := fake.Log()
				return fake.Receipt(log[slices.IndexFunc(log, func(taken fakecarrier.Taken) bool { return taken.To == m.To })], delivery)
			},
			Reply: func(from sms.Number, text string) *http.Request { return fake.Reply(from, "10690001", text) },
		}
	}}
}

func TestTwilio(t *testing.T) {
	channeltest.Run(t, overHTTP(fakecarrier.Twilio, twilio.Open, sms.Temporary))
}
func TestAliyun(t *testing.T) {
	channeltest.Run(t, overHTTP(fakecarrier.Aliyun, aliyun.Open, sms.OptedOut))
}
func TestGateway(t *testing.T) { channeltest.Run(t, overHTTP(fakecarrier.Gateway, gateway.Open)) }

func TestSMPP(t *testing.T) {
	answers := map[sms.Outcome]smpptest.Answer{
		sms.Throttled: {Status: smpptest.Throttled}, sms.AccountFault: {Status: smpptest.BadSource}, sms.Temporary: {Status: smpptest.SystemError},
		sms.Rejected: {Status: smpptest.BadDestination}, sms.Unknown: {HangUp: true},
	}
	for _, options := range []string{"binds=1", "binds=2&mode=split"} {
		t.Run(options, func(t *testing.T) {
			channeltest.Run(t, channeltest.Suite{Lacks: []sms.Outcome{sms.OptedOut}, Start: func(t *testing.T, env sms.Env, script channeltest.Script) channeltest.Carrier {
				smsc, err := smpptest.Start(func(part smpptest.Part) smpptest.Answer { return answers[script(sms.ParseFromCarrier(part.To, ""))] })
				testenv.Check(t, err)
				t.Cleanup(smsc.Close)
				address, _ := url.Parse(smsc.URL("rate=unlimited&" + options))
				channel, err := smpp.Open(address, env)
				testenv.Check(t, err)
				return channeltest.Carrier{
					Channel: channel, Stop: smsc.Close,
					Report: func(m sms.Message, result sms.Result, delivery sms.Delivery) *http.Request {
						smsc.Report(smpptest.Part{To: m.To.Digits()}, result.CarrierIDs[0], []string{"ENROUTE", "DELIVRD", "UNDELIV"}[delivery])
						return nil
					},
					Reply: func(from sms.Number, text string) *http.Request {
						smsc.Reply(from.Digits(), "10690001", text)
						return nil
					},
				}
			}})
		})
	}
}
