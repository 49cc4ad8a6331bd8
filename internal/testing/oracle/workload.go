package oracle

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// outageTimeout is how long a writer goes on trying when none of its transactions gets through.
const outageTimeout = 3 * time.Minute

// Options shape a Workload.
type Options struct {
	Seed    uint64
	Writers int
	Pause   time.Duration // of each writer, between transactions
	// Outages says that the database may go away. Without it, any error ends the workload.
	Outages bool
}

// Workload is writers at work on the tables of Schema.
type Workload struct {
	options Options
	db      atomic.Pointer[sql.DB]
	writers []*writer
	running sync.WaitGroup
	stop    atomic.Bool
	counter atomic.Int64
	commits atomic.Int64
}

// Start begins to write, until Stop.
func Start(db *sql.DB, options Options) (*Workload, error) {
	w := &Workload{options: options}
	w.MoveTo(db)
	for index := range options.Writers {
		if _, err := db.Exec(fmt.Sprintf("insert into turns values (%d, 0)", index)); err != nil {
			return nil, err
		}
		random := rand.New(rand.NewPCG(options.Seed, uint64(index)))
		w.writers = append(w.writers, &writer{Workload: w, index: index, script: script{random: random, first: index * idsPerWriter, keyless: index == 0}})
	}
	for _, writer := range w.writers {
		w.running.Go(func() {
			writer.err = writer.run()
			if writer.err != nil {
				w.stop.Store(true)
			}
		})
	}
	return w, nil
}

// MoveTo sends the next transactions to another server, as after a failover.
func (w *Workload) MoveTo(db *sql.DB) {
	db.SetMaxIdleConns(w.options.Writers + 1)
	w.db.Store(db)
}

// Commits counts the transactions so far that changed something.
func (w *Workload) Commits() int { return int(w.commits.Load()) }

// Await returns once so many more have committed, or the workload has ended.
func (w *Workload) Await(commits int) {
	for target := w.Commits() + commits; w.Commits() < target && !w.stop.Load(); {
		time.Sleep(2 * time.Millisecond)
	}
}

// Stop ends the writing and returns what was committed. The database must be up.
func (w *Workload) Stop() (history History, err error) {
	w.stop.Store(true)
	w.running.Wait()
	for _, writer := range w.writers {
		history, err = append(history, writer.history...), errors.Join(err, writer.err)
	}
	return history, err
}

type writer struct {
	*Workload
	index   int
	script  script
	serial  int      // of the last transaction that committed
	rows    contents // after it
	inDoubt *outcome // a commit that got no answer
	history History
	err     error
}

type outcome struct {
	Transaction
	rows contents
}

var errDatabaseForgot = errors.New("the database does not hold what it acknowledged, so it can be no oracle")

func (w *writer) run() error {
	for worked := time.Now(); ; time.Sleep(w.options.Pause) {
		last := w.stop.Load()
		switch err := w.transact(last); {
		case err == nil && last:
			return nil
		case err == nil:
			worked = time.Now()
		case !w.options.Outages || errors.Is(err, errDatabaseForgot) || time.Since(worked) > outageTimeout:
			return fmt.Errorf("writer %d: %w", w.index, err)
		default:
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// transact runs one transaction. With last, it only finds out whether the previous one committed.
func (w *writer) transact(last bool) error {
	tx, err := w.db.Load().BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := w.resolveDoubt(tx); err != nil || last {
		return err
	}
	statements := append(w.script.statements(w.rows), fmt.Sprintf("update turns set serial = %d where writer = %d", w.serial+1, w.index))
	for _, statement := range statements {
		if _, err := tx.Exec(statement); err != nil {
			return fmt.Errorf("%.100s: %w", statement, err)
		}
	}
	if w.script.random.IntN(10) == 0 {
		return tx.Rollback()
	}
	after, err := w.read(tx)
	if err != nil {
		return err
	}
	w.inDoubt = &outcome{Transaction{Writer: w.index, Serial: w.serial + 1, Changes: difference(w.rows, after), Sent: w.counter.Add(1)}, after}
	if err := tx.Commit(); err != nil {
		return err
	}
	w.committed()
	return nil
}

// resolveDoubt finds out whether a commit that got no answer took effect, and checks that the tables match the history.
func (w *writer) resolveDoubt(tx *sql.Tx) error {
	var serial int
	if err := tx.QueryRow(fmt.Sprintf("select serial from turns where writer = %d for update", w.index)).Scan(&serial); err != nil {
		return err
	}
	if w.inDoubt != nil && serial == w.inDoubt.Serial {
		w.committed()
	}
	w.inDoubt = nil
	rows, err := w.read(tx)
	if err == nil && (serial != w.serial || difference(w.rows, rows) != nil) {
		return fmt.Errorf("%w: it has transaction %d, and acknowledged %d", errDatabaseForgot, serial, w.serial)
	}
	return err
}

func (w *writer) committed() {
	w.inDoubt.Known = w.counter.Add(1)
	if len(w.inDoubt.Changes) > 0 {
		w.history = append(w.history, w.inDoubt.Transaction)
		w.commits.Add(1)
	}
	w.serial, w.rows, w.inDoubt = w.inDoubt.Serial, w.inDoubt.rows, nil
}

func (w *writer) read(tx *sql.Tx) (c contents, err error) {
	if c.keyed, err = w.readTable(tx, keyedTable); err == nil && w.script.keyless {
		c.keyless, err = w.readTable(tx, keylessTable)
	}
	return c, err
}

func (w *writer) readTable(tx *sql.Tx, table string) (all []row, err error) {
	rows, err := tx.Query(fmt.Sprintf("select id, n, note from %s where id between %d and %d", table, w.script.first, w.script.first+idsPerWriter-1))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.ID, &r.N, &r.Note); err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, rows.Err()
}
