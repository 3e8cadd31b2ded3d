package aliyun

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const algorithm = "ACS3-HMAC-SHA256"

// encode writes a query as RFC 3986 has it, sorted by name.
func encode(values url.Values) string { return strings.ReplaceAll(values.Encode(), "+", "%20") }

func hexHash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// sign adds the V3 signature to a request that has its other headers, and whose query is from [encode].
func sign(request *http.Request, body, key, secret string) {
	request.Header.Set("x-acs-content-sha256", hexHash(body))
	signed := map[string]string{"host": request.URL.Host}
	for name := range request.Header {
		if lower := strings.ToLower(name); lower == "content-type" || strings.HasPrefix(lower, "x-acs-") {
			signed[lower] = request.Header.Get(name)
		}
	}
	names, lines := slices.Sorted(maps.Keys(signed)), ""
	for _, name := range names {
		lines += name + ":" + signed[name] + "\n"
	}
	canonical := strings.Join([]string{request.Method, "/", request.URL.RawQuery, lines, strings.Join(names, ";"), hexHash(body)}, "\n")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(algorithm + "\n" + hexHash(canonical)))
	request.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s,SignedHeaders=%s,Signature=%x", algorithm, key, strings.Join(names, ";"), mac.Sum(nil)))
}
