// Package volley wires the three roles of the batch SMS service: [RunAPI],
// [RunScheduler] and [RunWorker]. Any number of each may run side by side.
package volley

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/sms"
)

// DefaultListen is where the API listens unless told otherwise.
const DefaultListen = "127.0.0.1:8080"

// Config holds the settings of every role. docs/settings.md describes them.
// Get one from [ParseConfig], which fills in the defaults.
type Config struct {
	DatabaseURL   string        `env:"VOLLEY_DATABASE_URL"`
	AMQPURL       string        `env:"VOLLEY_AMQP_URL"`
	RedisURL      string        `env:"VOLLEY_REDIS_URL"`
	LockRedisURLs URLs          `env:"VOLLEY_LOCK_REDIS_URLS"`
	RedisTimeout  time.Duration `env:"VOLLEY_REDIS_TIMEOUT" envDefault:"200ms"`
	QueuePrefix   string        `env:"VOLLEY_QUEUE_PREFIX" envDefault:"volley"`

	Listen         string `env:"VOLLEY_LISTEN" envDefault:"127.0.0.1:8080"`
	OpsListen      string `env:"VOLLEY_OPS_LISTEN"`
	PublicURL      string `env:"VOLLEY_PUBLIC_URL"`
	WebhookAllow   Ranges `env:"VOLLEY_WEBHOOK_ALLOW"`
	TrustedProxies Ranges `env:"VOLLEY_TRUSTED_PROXIES"`
	NodeRate       int    `env:"VOLLEY_NODE_RATE" envDefault:"50000"`
	RuleApproval   bool   `env:"VOLLEY_RULE_APPROVAL"`

	Channels      URLs            `env:"VOLLEY_CHANNELS"`
	AIBackends    URLs            `env:"VOLLEY_AI_BACKENDS"`
	AIRate        float64         `env:"VOLLEY_AI_RATE" envDefault:"20"`
	RetryDelays   []time.Duration `env:"VOLLEY_RETRY_DELAYS" envDefault:"10s,1m,5m"`
	DrainTimeout  time.Duration   `env:"VOLLEY_DRAIN_TIMEOUT" envDefault:"20s"`
	AlertURLs     URLs            `env:"VOLLEY_ALERT_URLS"`
	AlertCooldown time.Duration   `env:"VOLLEY_ALERT_COOLDOWN" envDefault:"10m"`
	LogLevel      slog.Level      `env:"VOLLEY_LOG_LEVEL" envDefault:"info"`

	// Logger defaults to slog's.
	Logger *slog.Logger `env:"-"`
	// OnReady, if set, is called once when a role has started.
	OnReady func() `env:"-"`
}

// URLs is a list of addresses, separated by white space in a setting.
type URLs []string

// UnmarshalText implements [encoding.TextUnmarshaler].
func (u *URLs) UnmarshalText(text []byte) error {
	*u = strings.Fields(string(text))
	return nil
}

// Ranges is a list of IP addresses or ranges, separated by white space or commas in a setting.
type Ranges []netip.Prefix

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Ranges) UnmarshalText(text []byte) error {
	for field := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		prefix, err := netip.ParsePrefix(field)
		if address, notOne := netip.ParseAddr(field); notOne == nil {
			prefix, err = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), nil
		}
		if err != nil {
			return fmt.Errorf("%q is not an address, or a range such as 198.51.100.0/24", field)
		}
		*r = append(*r, prefix)
	}
	return nil
}

var (
	publicURL     = regexp.MustCompile(`^https?://[^/?#@\s]+[^?#\s]*$`)
	listenAddress = regexp.MustCompile(`^[^/\s]*:\d{1,5}$`)
)

// ParseConfig reads settings from a list of NAME=value, such as os.Environ gives.
func ParseConfig(environ []string) (Config, error) {
	config, err := env.ParseAsWithOptions[Config](env.Options{Environment: env.ToMap(environ)})
	if all, ok := errors.AsType[env.AggregateError](err); ok {
		var errs []error
		for _, err := range all.Errors {
			errs = append(errs, explain(err))
		}
		return Config{}, errors.Join(errs...)
	}
	require := func(sound bool, otherwise string) {
		if !sound {
			err = errors.Join(err, errors.New(otherwise))
		}
	}
	require(len(config.RetryDelays) == 3 && slices.Min(config.RetryDelays) >= 0, "VOLLEY_RETRY_DELAYS: give three durations, such as 10s,1m,5m")
	require(config.PublicURL == "" || publicURL.MatchString(config.PublicURL), "VOLLEY_PUBLIC_URL: give the API's address as carriers reach it, such as https://sms.example.com")
	require(listenAddress.MatchString(config.Listen), "VOLLEY_LISTEN: give a host and a port, such as 127.0.0.1:8080, or :8080 for every address")
	require(config.OpsListen == "" || listenAddress.MatchString(config.OpsListen), "VOLLEY_OPS_LISTEN: give a host and a port, such as 127.0.0.1:9090")
	require(config.AIRate >= 0.01 && config.AIRate <= 1e6, "VOLLEY_AI_RATE: give the generations a second, from 0.01")
	require(config.NodeRate > 0, "VOLLEY_NODE_RATE: give the requests a second, above 0")
	require(min(config.DrainTimeout, config.RedisTimeout, config.AlertCooldown) > 0, "VOLLEY_DRAIN_TIMEOUT, VOLLEY_REDIS_TIMEOUT and VOLLEY_ALERT_COOLDOWN must be above 0")
	if err != nil {
		return Config{}, err
	}
	return config, nil
}

var wanted = map[reflect.Type]string{
	reflect.TypeFor[bool](): "true or false", reflect.TypeFor[int](): "a whole number", reflect.TypeFor[float64](): "a number",
	reflect.TypeFor[time.Duration](): "a duration, such as 200ms or 20s", reflect.TypeFor[[]time.Duration](): "three durations, such as 10s,1m,5m",
	reflect.TypeFor[slog.Level](): "debug, info, warn or error",
}

// explain names the setting that could not be read, and what it takes.
func explain(err error) error {
	bad, ok := errors.AsType[env.ParseError](err)
	if !ok {
		return err
	}
	field, _ := reflect.TypeFor[Config]().FieldByName(bad.Name)
	if what := wanted[field.Type]; what != "" {
		bad.Err = errors.New("give " + what)
	}
	return fmt.Errorf("%s: %w", field.Tag.Get("env"), bad.Err)
}

// Check reads the URLs of the channels, the AI back ends and the alerts, and connects to none of them. It returns the channels.
func (c Config) Check() ([]sms.Info, error) {
	channels, channelErr := openEach("VOLLEY_CHANNELS", c.Channels, describeChannel)
	_, backendErr := openEach("VOLLEY_AI_BACKENDS", c.AIBackends, openBackend)
	_, alertErr := openEach("VOLLEY_ALERT_URLS", c.AlertURLs, alert.OpenTarget)
	return channels, cmp.Or(channelErr, checkTogether(channels), backendErr, alertErr)
}

// open opens what one setting names. Its errors name the setting, and never quote the address.
func open[T any](setting, address string, opener func(string) (T, error)) (opened T, err error) {
	if address == "" {
		return opened, fmt.Errorf("%s is not set", setting)
	}
	if opened, err = opener(address); err != nil {
		err = fmt.Errorf("%s: %w", setting, err)
	}
	return opened, err
}

// parseURL keeps the address, and so its password, out of the error.
func parseURL(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err == nil {
		_, err = url.ParseQuery(parsed.RawQuery)
	}
	if err != nil || parsed.Fragment != "" {
		return nil, errors.New("not a URL; write characters such as @, / and # in a password as %40, %2F and %23")
	}
	return parsed, nil
}

var glued = regexp.MustCompile(`[,;][a-z+]+://`)

// openEach returns what it had opened even when it fails, so that it can be closed.
func openEach[T any](setting string, addresses URLs, opener func(*url.URL) (T, error)) (all []T, err error) {
	for i, address := range addresses {
		opened, err := open(fmt.Sprintf("%s, entry %d", setting, i+1), address, func(address string) (none T, err error) {
			parsed, err := parseURL(address)
			if glued.MatchString(address) { // an error about an option would quote the second one's secret
				return none, errors.New("separate the URLs with spaces")
			} else if err != nil {
				return none, err
			}
			return opener(parsed)
		})
		if err != nil {
			return all, err
		}
		all = append(all, opened)
	}
	return all, nil
}
