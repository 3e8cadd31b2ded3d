package twilio

import (
	"net/url"
	"testing"
)

// The example is from Twilio's own Go library.
func TestSignatureAgreesWithTwilio(t *testing.T) {
	form := url.Values{
		"CallSid": {"CA1234567890ABCDE"}, "Caller": {"+14158675309"}, "From": {"+14158675309"}, "Digits": {"1234"},
		"Reason": {"Participant"}, "ReasonConferenceEnded": {"test"}, "To": {"+18005551212"},
	}
	if got := sign("12345", "https://mycompany.com/myapp.php?foo=1&bar=2", form); got != "vOEb5UThFn24KEfnOFLQY2AE5FY=" {
		t.Errorf("got %s", got)
	}
}
