package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley"
	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/postgres"
)

func checkDatabase(ctx context.Context, r *report, config volley.Config) {
	const unreachable = "Check the address, the password and sslmode in VOLLEY_DATABASE_URL, and that the server runs."
	if r.unset(config.DatabaseURL, "VOLLEY_DATABASE_URL") {
		return
	}
	db, err := postgres.Open(ctx, config.DatabaseURL)
	if r.failed(err, unreachable) {
		return
	}
	defer db.Close()
	var server struct {
		Version, Encoding          string
		Major, Connections         int
		Durable, Vacuums, Writes   bool
		Encrypted                  bool
		Now                        time.Time
		OldestTransactionInMinutes int `db:"oldest"`
	}
	err = db.GetContext(ctx, &server, `
		SELECT current_setting('server_version') AS version, current_setting('server_encoding') AS encoding,
			current_setting('server_version_num')::int / 10000 AS major, current_setting('max_connections')::int AS connections,
			current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off' AS durable,
			current_setting('autovacuum') = 'on' AS vacuums, current_setting('transaction_read_only') = 'off' AS writes,
			coalesce((SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()), false) AS encrypted, clock_timestamp() AS now,
			(SELECT coalesce(extract(epoch FROM now() - min(xact_start))::int / 60, 0) FROM pg_stat_activity
				WHERE datname = current_database() AND backend_type = 'client backend') AS oldest`)
	if r.failed(err, unreachable) {
		return
	}
	skew := time.Since(server.Now).Abs().Round(time.Second)
	r.ok("%s answers", server.Version)
	r.when(server.Major < 13, Fault, "the server is too old", "Upgrade to PostgreSQL 13 or later.")
	r.when(server.Encoding != "UTF8", Fault, "the database's encoding is "+server.Encoding, "Create it with ENCODING 'UTF8'.")
	r.when(!server.Writes, Fault, "the server is read-only", "Point VOLLEY_DATABASE_URL at the primary.")
	r.when(!server.Durable, Fault, "a crash can undo commits, and people would then be texted twice", "Turn fsync and synchronous_commit on.")
	r.when(!server.Vacuums, Fault, "autovacuum is off, so the outbox grows without end", "Turn autovacuum on.")
	r.when(skew > 2*time.Second, Warning, fmt.Sprintf("its clock and this host's are %s apart, which shifts expiries and sending hours", skew), "Run NTP on both.")
	r.when(server.OldestTransactionInMinutes >= 10, Warning, fmt.Sprintf("a transaction has been open for %d minutes, which keeps vacuum from its work", server.OldestTransactionInMinutes),
		"Find it in pg_stat_activity, and end it unless it is a backup.")
	r.inClear(config.DatabaseURL, server.Encrypted, "Add sslmode=verify-full to VOLLEY_DATABASE_URL.")
	if !r.failed(migrations.Check(ctx, db.DB, migrations.All()...), "Run: volley migrate") {
		checkFleet(ctx, r, db, server.Connections, config.QueuePrefix)
	}
}

// checkFleet reads what the nodes say of themselves.
func checkFleet(ctx context.Context, r *report, db *sqlx.DB, connections int, prefix string) {
	nodes, err := node.List(ctx, db)
	if r.failed(err, "Give Volley's user the right to its tables.") {
		return
	}
	needed := len(nodes) * postgres.MostConnections
	r.when(needed > connections, Warning, fmt.Sprintf("the nodes may open %d connections, and the server takes %d", needed, connections), "Raise max_connections.")

	r.subject = "fleet"
	counts := map[node.Role]int{}
	for _, n := range nodes {
		counts[n.Role]++
		r.when(n.Prefix != "" && n.Prefix != prefix, Fault, fmt.Sprintf("the %s on %s has the queue prefix %q, and not %q", n.Role, n.Host, n.Prefix, prefix), "Give every node one VOLLEY_QUEUE_PREFIX.")
		for server, answers := range n.Servers {
			r.when(!answers, Fault, fmt.Sprintf("the %s on %s does not reach %s", n.Role, n.Host, server), "Run the doctor there.")
		}
	}
	for _, role := range []node.Role{node.API, node.Scheduler, node.Worker} {
		if !r.when(counts[role] == 0, Warning, fmt.Sprintf("no %s runs, and sending needs one", role), "Start it.") &&
			!r.when(counts[role] == 1, Warning, fmt.Sprintf("only one %s runs", role), "Run two, so that one may fail.") {
			r.ok("%d of the role %s run", counts[role], role)
		}
	}
	channels, err := channel.List(ctx, db)
	r.failed(err, "Run the doctor again.")
	for _, c := range channels {
		r.when(c.State != channel.Ready && counts[node.Worker] > 0, Warning, fmt.Sprintf("the channel %s is %s", c.Name, c.State), "See why: volley channel list")
	}
}
