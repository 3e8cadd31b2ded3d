package aliyun

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

// The example is from Aliyun's description of V3 signatures.
func TestSignatureAgreesWithAliyun(t *testing.T) {
	query := encode(url.Values{"RegionId": {"cn-shanghai"}, "ImageId": {"win2019_1809_x64_dtc_zh-cn_40G_alibase_20230811.vhd"}})
	request := httptest.NewRequest(http.MethodPost, "https://ecs.cn-shanghai.aliyuncs.com/?"+query, nil)
	for name, value := range map[string]string{
		"action": "RunInstances", "version": "2014-05-26", "date": "2023-10-26T10:22:32Z", "signature-nonce": "3156853299f313e23d1673dc12e1703d",
	} {
		request.Header.Set("x-acs-"+name, value)
	}
	sign(request, "", "key", "YourAccessKeySecret")
	if got := request.Header.Get("Authorization"); !strings.HasSuffix(got, ",Signature=06563a9e1b43f5dfe96b81484da74bceab24a1d853912eee15083a6f0f3283c0") {
		t.Errorf("got %s", got)
	}
	if got := encode(url.Values{"a": {"* ~+"}}); got != "a=%2A%20~%2B" {
		t.Errorf("a query is written as %s", got)
	}
}
