package soak

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/internal/testing/testserver"
)

// databases is a primary and a standby that change roles, with the writers' connections to them.
type databases struct {
	dialect testserver.Dialect
	pair    *testserver.Pair
	name    string
	writers atomic.Pointer[connections]
	proxies testserver.Proxies
	// reattaching makes the former primary a standby, while other faults come.
	reattaching errgroup.Group
}

// connections lead to the primary. dated has one session, whose commits carry a time that commitAt chooses.
type connections struct{ db, dated *sql.DB }

func (c *connections) close() {
	if c != nil {
		c.db.Close()
		c.dated.Close()
	}
}

func (d *databases) start(schema string) (err error) {
	if d.pair, err = testserver.StartPair(d.dialect); err != nil {
		return err
	}
	if d.name, err = d.pair.Primary.Create(); err != nil {
		return err
	}
	if err := d.connect(); err != nil {
		return err
	}
	if d.dialect == testserver.PostgresDialect {
		schema += "; select pg_replication_origin_create('soak')"
	}
	return execute(d.primary().db, schema)
}

func (d *databases) connect() error {
	db, err := d.pair.Primary.Open(d.name)
	dated, datedErr := d.pair.Primary.Open(d.name)
	if err = errors.Join(err, datedErr); err != nil {
		return err
	}
	dated.SetMaxOpenConns(1)
	d.writers.Swap(&connections{db, dated}).close()
	return nil
}

func (d *databases) primary() *connections { return d.writers.Load() }

// openRoute returns a source.url that names both servers, each behind a new proxy.
func (d *databases) openRoute() (route testserver.Proxies, url string, err error) {
	for _, address := range d.pair.Addresses() {
		proxy, err := testserver.StartProxy(address)
		if err != nil {
			return nil, "", err
		}
		route, d.proxies = append(route, proxy), append(d.proxies, proxy)
	}
	return route, strings.Replace(d.pair.URL(d.name), strings.Join(d.pair.Addresses(), ","), strings.Join(route.Addresses(), ","), 1), nil
}

// promote loses no acknowledged commit, whether the primary crashes or steps down.
func (d *databases) promote(crash bool) error {
	promote := d.pair.Switchover
	if crash {
		promote = d.pair.Failover
	}
	if err := d.reattaching.Wait(); err != nil {
		return err
	}
	if err := errors.Join(promote(), d.connect()); err != nil {
		return err
	}
	d.reattaching.Go(d.pair.Reattach)
	return nil
}

// commitAt commits statements with a commit time of the caller's choice, as a replication tool does.
func (d *databases) commitAt(at time.Time, statements []string) error {
	script := fmt.Sprintf("rollback; set original_commit_timestamp = %d; begin; %s; commit", at.UnixMicro(), strings.Join(statements, "; "))
	if d.dialect == testserver.PostgresDialect {
		script = fmt.Sprintf(`select pg_replication_origin_session_setup('soak') where not pg_replication_origin_session_is_setup();
			select pg_replication_origin_xact_setup('0/1', '%s'); %s`, at.UTC().Format(time.RFC3339Nano), strings.Join(statements, "; "))
	}
	return execute(d.primary().dated, script)
}

// readLedger returns the ids of all payments, and those that the cluster's SQL sink has booked, both in order.
func (d *databases) readLedger() (payments, booked []int, err error) {
	payments, err = readNumbers(d.primary().db, "select id from payments order by id")
	booked, bookedErr := readNumbers(d.primary().db, "select payment from ledger where bookkeeper = 'cluster' order by payment")
	return payments, booked, errors.Join(err, bookedErr)
}

// readLatest returns each item's last payment, and the one that the cluster's SQL sink has upserted last.
func (d *databases) readLatest() (payments, upserted []int, err error) {
	payments, err = readNumbers(d.primary().db, "select max(id) from payments group by item order by item")
	upserted, upsertedErr := readNumbers(d.primary().db, "select payment from latest where bookkeeper = 'cluster' order by item")
	return payments, upserted, errors.Join(err, upsertedErr)
}

func readNumbers(db *sql.DB, query string) (numbers []int, err error) {
	rows, err := db.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var number int
		if err := rows.Scan(&number); err != nil {
			return nil, err
		}
		numbers = append(numbers, number)
	}
	return numbers, rows.Err()
}

func execute(db *sql.DB, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := db.ExecContext(ctx, statements)
	return err
}

func (d *databases) close() {
	_ = d.reattaching.Wait()
	d.proxies.Each((*testserver.Proxy).Close)
	if d.pair != nil {
		d.pair.Close()
	}
	d.primary().close()
}
