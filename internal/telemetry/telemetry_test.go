package telemetry_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/volley/volley/internal/telemetry"
)

func TestDashboardRulesAndManualNameRealMetrics(t *testing.T) {
	metric := regexp.MustCompile(`\b(volley_[a-z_]+?)(_bucket|_count|_sum)?\b`)
	for file, all := range map[string]bool{"deploy/grafana-dashboard.json": true, "docs/monitoring.md": true, "deploy/prometheus-rules.yml": false} {
		content, err := os.ReadFile("../../" + file)
		if err != nil || strings.HasSuffix(file, ".json") && !json.Valid(content) {
			t.Fatalf("%s cannot be read: %v", file, err)
		}
		var named []string
		for _, found := range metric.FindAllStringSubmatch(string(content), -1) {
			isHistogram := strings.HasSuffix(found[1], "_seconds")
			if named = append(named, found[1]); !slices.Contains(telemetry.Names, found[1]) || found[2] != "" && !isHistogram {
				t.Errorf("%s names %s", file, found[0])
			}
		}
		for _, name := range telemetry.Names {
			if len(named) == 0 || all && !slices.Contains(named, name) {
				t.Errorf("%s lacks %s", file, name)
			}
		}
	}
}

func TestMaskHidesNumbersAndNothingElse(t *testing.T) {
	for text, want := range map[string]string{
		"to +8613800138000.":               "to +861****00.",
		"13800138000,13800138001":          "138****00,138****01",
		`Key (phone)=(447700900123) fails`: `Key (phone)=(447****23) fails`,
		"dest:13800138000":                 "dest:138****00",
	} {
		if got := telemetry.Mask(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
	for _, text := range []string{"01927654-1234-7123-8123-123456789012", "127.0.0.1:54321", "200000 rows", "15:04:05.123456789"} {
		if got := telemetry.Mask(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}
