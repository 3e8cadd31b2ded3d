// Package e2e tests Volley's built programs from outside: through the command
// line and the API, and by the carrier's own log.
package e2e
