package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/localstack"
)

// peerSetting makes this program the peer's server. It holds an address, a pool's size and a database's URL.
const peerSetting = "BENCH_CLAIM_PEER"

type peerClaim struct {
	ID   string `path:"id"`
	Key  string `header:"Idempotency-Key"`
	Body struct {
		Phone string `json:"phone"`
	}
}

type peerCode struct {
	Body struct {
		Code string `json:"code"`
	}
}

// servePeer claims with one statement, which holds the stock, one code for each phone, and the key.
// It checks no API key, number, ban or limit.
func servePeer(setting string) error {
	ctx, fields := context.Background(), strings.Fields(setting)
	pool, err := pgxpool.New(ctx, fields[2]+"&jit=off&pool_max_conns="+fields[1])
	if err != nil {
		return err
	}
	_, err = pool.Exec(ctx, `
		CREATE TABLE peer_coupons (id text PRIMARY KEY, remaining integer NOT NULL) WITH (fillfactor = 10);
		CREATE TABLE peer_claims (code text PRIMARY KEY, coupon text, phone text, key text UNIQUE, UNIQUE (coupon, phone));
		INSERT INTO peer_coupons VALUES ('hot', 100000000)`)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	huma.Post(humago.New(mux, huma.DefaultConfig("peer", "1")), "/v1/coupons/{id}/claims", func(ctx context.Context, in *peerClaim) (*peerCode, error) {
		var out peerCode
		err := pool.QueryRow(ctx, `
			WITH taken AS (UPDATE peer_coupons SET remaining = remaining - 1 WHERE id = $1 AND remaining > 0 RETURNING id)
			INSERT INTO peer_claims SELECT $2, id, $3, $4 FROM taken RETURNING code`, in.ID, rand.Text()[:12], in.Body.Phone, in.Key).Scan(&out.Body.Code)
		return &out, err
	})
	listener, err := net.Listen("tcp", fields[0])
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "started")
	return (&http.Server{Handler: mux, ReadHeaderTimeout: time.Second}).Serve(listener)
}

// claimRate has 64 callers claim at a URL, each time with a new phone and a new key.
func (b *bench) claimRate(ctx context.Context, key, url string) (float64, error) {
	const count = 64
	posters, err := dialPosters(url, key, count)
	defer posters.close()
	if err != nil {
		return 0, err
	}
	return b.callRate(ctx, count, func(phone string) error {
		answer, err := posters.post(`{"phone": "+` + phone + `"}`)
		if err == nil && !bytes.Contains(answer, []byte(`"code":"`)) {
			err = errors.New("a claim got no code")
		}
		return err
	})
}

// withPeer starts the peer on a database of its own.
func (b *bench) withPeer(ctx context.Context, connections int, work func(url string) error) error {
	db, err := b.newDatabase(ctx)
	if err != nil {
		return err
	}
	defer db.drop()
	address, addressErr := localstack.FreeAddress()
	program, err := os.Executable()
	if err := errors.Join(addressErr, err); err != nil {
		return err
	}
	cmd := exec.Command(program)
	cmd.Env = []string{peerSetting + "=" + address + " " + strconv.Itoa(connections) + " " + db.url}
	peer, err := fleet.Launch(cmd)
	if err != nil {
		return err
	}
	defer peer.Stop(syscall.SIGKILL)
	if err := peer.Await("started"); err != nil {
		return err
	}
	return work("http://" + address + "/v1/coupons/hot/claims")
}

func (b *bench) claims(ctx context.Context) error {
	fmt.Println("\nClaims of one coupon a second, from 64 callers, beside one SQL statement behind the same kind of handler")
	best, bestRate := 0, 0.0
	for _, connections := range []int{1, 2, 4, 16} {
		err := b.withPeer(ctx, connections, func(url string) error {
			rate, err := b.claimRate(ctx, "", url)
			if fmt.Printf("  the peer with %d connections: %.0f\n", connections, rate); rate > bestRate {
				best, bestRate = connections, rate
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return b.story(ctx, "sandbox://", func(s *steps) {
		s.err = b.withPeer(ctx, best, func(peerURL string) error {
			hot, err := call[coupon.Coupon](ctx, s.key, http.MethodPost, s.url+"/v1/coupons", jsonBody(`{"name": "hot", "stock": 100000000}`))
			if err != nil {
				return err
			}
			urls := [2]string{peerURL, s.url + "/v1/coupons/" + hot.ID.String() + "/claims"}
			c, err := b.compare(func(side int) (float64, error) { return b.claimRate(ctx, s.key, urls[side]) })
			b.judge(c.ratio >= 3, "%s, against a target of 3x", c)
			return err
		})
	})
}
