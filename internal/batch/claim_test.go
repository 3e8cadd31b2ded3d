package batch

import (
	"errors"
	"testing"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/outbox"
	"github.com/volley/volley/sms"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type fixture struct {
	*testing.T
	db     *sqlx.DB
	header *Header
}

// newFixture stores a batch of three messages.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	f.db, _ = testenv.Database(t)
	numbers, _ := sms.NewParser("CN")
	f.inTx(func(tx *sqlx.Tx) error {
		m, err := merchant.Create(t.Context(), tx, merchant.Changes{Name: new("shop")})
		testenv.Check(t, err)
		b, err := Create(t.Context(), tx, Request{
			Fields: Fields{Category: Notification, Text: "Hi"}, MerchantID: m.ID, Fingerprint: []byte{1}, Numbers: numbers,
			Banned: func(sms.Number) bool { return false },
			List: func([]string) list.Rows {
				return func(yield func(list.Row, error) bool) {
					_ = yield(list.Row{Phone: "13800138001"}, nil) && yield(list.Row{Phone: "13800138002"}, nil) && yield(list.Row{Phone: "13800138003"}, nil)
				}
			},
		})
		testenv.Check(t, err)
		f.header, err = Load(t.Context(), tx, Everything, b.ID)
		return err
	})
	return f
}

func (f *fixture) inTx(work func(*sqlx.Tx) error) {
	f.Helper()
	testenv.Check(f, postgres.InTx(f.Context(), f.db, work))
}

// claim takes the slice for a run that the outbox does not know, and so takes for dead.
func (f *fixture) claim() *Held {
	f.Helper()
	held, err := f.header.Claim(f.Context(), f.db, outbox.Lease{ID: 1, Token: uuid.New()})
	testenv.Check(f, err)
	return held
}

func (f *fixture) wantCounts(state string, want map[State]int) {
	f.Helper()
	b, err := Get(f.Context(), f.db, Everything, f.header.ID)
	testenv.Check(f, err)
	for _, s := range States {
		messages, err := Messages(f.Context(), f.db, Everything, MessageID{Batch: b.ID}, s, 10)
		if err != nil || b.State != state || b.Counts[s] != want[s] || len(messages) != want[s] {
			f.Fatalf("%s with %v and %d listed as %s; want %s with %v: %v", b.State, b.Counts, len(messages), s, state, want, err)
		}
	}
}

func to(state State, indexes ...int) (changes []Change) {
	for _, index := range indexes {
		changes = append(changes, Change{Index: index, Status: Status{State: state}})
	}
	return changes
}

func TestASliceHasOneHolder(t *testing.T) {
	f := newFixture(t)
	first := f.claim()
	if f.claim() != nil {
		t.Fatal("claimed twice")
	}
	testenv.Check(t, first.Release(t.Context()))
	second := f.claim()
	if err := first.Commit(t.Context(), to(Sending, 0)); !errors.Is(err, ErrClaimLost) {
		t.Fatalf("the old holder got %v", err)
	}
	testenv.Check(t, second.Commit(t.Context(), to(Sending, 0)))
}

func TestAWriteThatIsSentTwiceCountsOnce(t *testing.T) {
	f := newFixture(t)
	held := f.claim()
	testenv.Check(t, held.write(t.Context(), f.db, held.guard, to(Sending, 0), marking{set: true, Spending: Spending{Parts: 2}})) // its answer is lost
	testenv.Check(t, held.Mark(t.Context(), to(Sending, 0), Spending{Parts: 2}))
	if spent := testenv.Count(t, f.db, `SELECT parts FROM daily_usage`); spent != 2 {
		t.Errorf("%d parts were spent", spent)
	}
	f.wantCounts(Running, map[State]int{Pending: 2, Sending: 1})
}

func TestAMarkThatTheQuotaDoesNotCoverChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.db.MustExec(`UPDATE merchants SET daily_quota = 20`)
	held := f.claim()
	if err := held.Mark(t.Context(), to(Sending, 0, 1), Spending{Parts: 20}); !errors.Is(err, ErrOverQuota) {
		t.Fatalf("bulk traffic took the part that is kept for login codes: %v", err)
	}
	f.wantCounts(Running, map[State]int{Pending: 3})
	testenv.Check(t, held.Mark(t.Context(), to(Sending, 0), Spending{Parts: 19}))
}

func TestAWorkerThatWasGivenUpMarksNoMoreAndSettlesWhatItKnows(t *testing.T) {
	f := newFixture(t)
	frozen := f.claim()
	testenv.Check(t, frozen.Commit(t.Context(), to(Sending, 0, 1)))
	if unknown, err := Sweep(t.Context(), f.db); unknown != 2 || err != nil {
		t.Fatalf("swept %d, %v", unknown, err)
	}
	f.wantCounts(Running, map[State]int{Pending: 1, Unknown: 2})

	if err := frozen.Commit(t.Context(), to(Sending, 2)); !errors.Is(err, ErrClaimLost) {
		t.Fatalf("its next mark got %v", err)
	}
	testenv.Check(t, frozen.SettleLate(t.Context(), append(to(Sent, 0), to(Pending, 1)...)))
	f.wantCounts(Running, map[State]int{Pending: 1, Sent: 1, Unknown: 1})

	testenv.Check(t, f.claim().Commit(t.Context(), to(Sent, 2)))
	_, err := Sweep(t.Context(), f.db)
	testenv.Check(t, err)
	f.wantCounts(Finished, map[State]int{Sent: 2, Unknown: 1})
}

func TestAReplayIntoAHeldSliceIsNotForgotten(t *testing.T) {
	f := newFixture(t)
	held := f.claim()
	testenv.Check(t, held.Commit(t.Context(), append(to(Dead, 0), to(Sent, 1, 2)...)))
	f.inTx(func(tx *sqlx.Tx) error {
		h, err := Lock(t.Context(), tx, Everything, f.header.ID)
		testenv.Check(t, err)
		return h.Replay(t.Context(), tx, []MessageID{{f.header.ID, 0}, {f.header.ID, 1}})
	})
	testenv.Check(t, held.Release(t.Context()))
	_, err := f.header.Finish(t.Context(), f.db)
	testenv.Check(t, err)
	f.wantCounts(Running, map[State]int{Pending: 1, Sent: 2})
	if f.claim() == nil {
		t.Error("the slice is not due")
	}
}

func TestATallyDoesNotOutliveAChange(t *testing.T) {
	f := newFixture(t)
	held := f.claim()
	testenv.Check(t, held.Commit(t.Context(), append(to(Dead, 0, 1), to(Sent, 2)...)))
	testenv.Check(t, held.Release(t.Context()))
	_, err := f.header.Finish(t.Context(), f.db)
	testenv.Check(t, err)
	f.db.MustExec(`UPDATE batches SET total = 1001`) // smaller ones are not worth it
	for i := range 2 {
		f.inTx(func(tx *sqlx.Tx) error {
			_, err := amend(t.Context(), tx, f.header.ID, 0, func(*Slice) []Change { return to(Failed, i) })
			testenv.Check(t, Tally(t.Context(), f.db))
			return err
		})
		want := map[State]int{Dead: 1 - i, Failed: 1 + i, Sent: 1}
		f.wantCounts(Finished, want)
		testenv.Check(t, Tally(t.Context(), f.db))
		if f.wantCounts(Finished, want); testenv.Count(t, f.db, `SELECT count(tally) FROM batches`) != 1 {
			t.Error("it has no tally")
		}
	}
}

func (f *fixture) locked(work func(*Header, *sqlx.Tx) error) error {
	return postgres.InTx(f.Context(), f.db, func(tx *sqlx.Tx) error {
		h, err := Lock(f.Context(), tx, Everything, f.header.ID)
		testenv.Check(f, err)
		return work(h, tx)
	})
}

func (f *fixture) control(control Control) {
	f.Helper()
	testenv.Check(f, f.locked(func(h *Header, tx *sqlx.Tx) error { return control(h, f.Context(), tx, Everything) }))
}

func TestAHolderMarksNothingAfterAPauseOrAnErasure(t *testing.T) {
	f := newFixture(t)
	held := f.claim()
	wantStopped := func() {
		t.Helper()
		if err := held.Mark(t.Context(), to(Sending, 1), Spending{Parts: 1}); !errors.Is(err, ErrStopped) {
			t.Fatalf("the mark got %v", err)
		}
	}
	testenv.Check(t, held.Mark(t.Context(), to(Sending, 0), Spending{Parts: 1}))
	f.control((*Header).Pause)
	wantStopped()
	testenv.Check(t, held.Commit(t.Context(), to(Sent, 0)))
	f.wantCounts(Paused, map[State]int{Pending: 2, Sent: 1})

	f.control((*Header).Resume)
	testenv.Check(t, f.locked(func(h *Header, tx *sqlx.Tx) error { return h.Erase(t.Context(), tx, MessageID{h.ID, 1}) }))
	wantStopped()
	testenv.Check(t, held.Release(t.Context()))
	if held = f.claim(); held.Recipients[1].Phone != 0 || held.Mark(t.Context(), to(Sending, 2), Spending{Parts: 1}) != nil {
		t.Errorf("the next holder has %+v", held.Recipients)
	}
}

func TestAResendWaitsForTheHolder(t *testing.T) {
	f := newFixture(t)
	held := f.claim()
	f.control((*Header).Pause)
	numbers, _ := sms.NewParser("CN")
	resend := func(h *Header, tx *sqlx.Tx) error {
		_, err := (&Unreached{Header: h}).Resend(t.Context(), tx, Everything, Request{
			MerchantID: h.MerchantID, Numbers: numbers, Banned: func(sms.Number) bool { return false },
		})
		return err
	}
	if err := f.locked(resend); !errors.Is(err, ErrBusy) {
		t.Fatalf("got %v", err)
	}
	testenv.Check(t, held.Release(t.Context()))
	testenv.Check(t, f.locked(resend))
	f.wantCounts(Finished, map[State]int{Skipped: 3})
}
