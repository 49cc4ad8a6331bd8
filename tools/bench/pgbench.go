package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"
)

const (
	balanceRule = "rules: [{name: balance, on: {table: pgbench_accounts, op: update}, when: new.abalance != old.abalance, do: {sink: out}}]\n"
	// The trigger only writes the event. A poller would still have to read, send and delete it.
	eventTrigger = `create table balance_events (id bigint generated always as identity primary key, event jsonb not null);
		create function note_balance() returns trigger language plpgsql as $$ begin
			insert into balance_events (event) values (jsonb_build_object('old', to_jsonb(old), 'new', to_jsonb(new))); return null; end $$;
		create trigger note_balance after update on pgbench_accounts for each row when (new.abalance <> old.abalance) execute function note_balance()`
	noTrigger = "drop function note_balance cascade; drop table balance_events"
)

var tpsLine = regexp.MustCompile(`tps = ([0-9.]+)`)

// applicationCost runs pgbench flat out, on the cores that ecad and the broker share with it.
func applicationCost(s *site) {
	pgbench := func(args ...string) []byte {
		output, err := exec.Command(s.server.Program("pgbench"), append(args, s.url())...).CombinedOutput()
		if err != nil {
			must(fmt.Errorf("pgbench: %w: %s", err, output))
		}
		return output
	}
	pgbench("-i", "-q", "-s", "10")
	// The time that a transaction takes stands for the rate, since interleave compares times.
	run := func(int) cost {
		s.exec("checkpoint")
		found := tpsLine.FindSubmatch(pgbench("-c", "8", "-j", "2", "-M", "prepared", "-T", strconv.Itoa(max(1, int(10*min(s.scale, 1))))))
		if found == nil {
			must(fmt.Errorf("pgbench printed no rate"))
		}
		return cost{wall: time.Duration(float64(time.Second) / get(strconv.ParseFloat(string(found[1]), 64)))}
	}
	withEcad := func(running bool) func(int) cost {
		return func(int) cost {
			in := s.instance(balanceRule)
			defer func() { get(in.Call("teardown", "--yes")) }()
			if running {
				daemon := in.start()
				defer func() { must(daemon.Stop()) }()
			}
			return run(0)
		}
	}
	costs := s.interleave(run, withEcad(true), withEcad(false), func(int) cost {
		s.exec(eventTrigger)
		defer s.exec(noTrigger)
		return run(0)
	})
	for i, measure := range []string{"with ecad, and its broker, on the same cores", "with only `REPLICA IDENTITY FULL` and a slot", "with a trigger that writes to an event table"} {
		report("`pgbench` "+measure, perSecond(1, costs[i+1].wall), fmt.Sprintf("%.2f× without (%s)", costs[0].wall.Seconds()/costs[i+1].wall.Seconds(), perSecond(1, costs[0].wall)), target{})
	}
}
