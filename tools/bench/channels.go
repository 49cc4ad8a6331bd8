package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const (
	subscribers = 1_000_000
	lookupRule  = `rules:
  - name: all
    on: {table: events}
    with: {customer: {row: customers, where: it.id == new.account}}
    when: new.amount >= 0 && customer.tier != "none"
    do: {sink: out}
`
)

func lookupRate(s *site) {
	s.createEvents("events")
	s.exec("create table customers (id bigint primary key, tier varchar(9), name varchar(40))",
		"insert into customers select a.n * 1000 + b.n, 'gold', md5(concat(a.n, '-', b.n)) from numbers a, numbers b")
	plain, looking, rows := s.trial(plainRule), s.trial(lookupRule), s.size(bulkRows)
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	costs := s.interleave(draining(looking, rows), draining(plain, rows))
	reportRate(s.label+", one `row` lookup into a million rows", rows, costs[0], "a plain rule", costs[1], 0.6)
}

// subscribe loads subscriptions in bulk through a daemon, which it stops again.
func (in *instance) subscribe(channel string, count int, params func(i int) string) cost {
	lines, daemon := subscriptionLines(0, count, params), in.start()
	took := timed(func() { in.postSubscriptions(daemon, channel, lines) })
	took.memory = daemon.PeakMemory()
	must(daemon.Stop())
	return took
}

// subscriptionLines has those from one id up to another.
func subscriptionLines(from, to int, params func(i int) string) string {
	var lines strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&lines, `{"id":"%d","params":%s,"broker":"out"}`+"\n", i, params(i))
	}
	return lines.String()
}

func (in *instance) postSubscriptions(daemon *testdaemon.Process, channel, lines string) {
	reply, err := http.Post("http://"+in.Address+"/v1/channels/"+channel+"/subscriptions", "application/x-ndjson", strings.NewReader(lines))
	must(err)
	reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		must(fmt.Errorf("loading subscriptions: %s", reply.Status))
	}
	must(daemon.Await("the subscriptions are in force", func() bool { return get(in.LiveStatus()).WaitingCommands == 0 }))
}

const searchChannel = `channels:
  - name: homes
    params: [city, low, high]
    from: {home: %s}
    where: home.city == params.city && home.price >= params.low && home.price <= params.high
    data: home.id
`

// savedSearches gives each city a hundred price ranges side by side, so each listing matches one subscription.
func savedSearches(s *site) {
	rows := s.size(500_000)
	prepare := func(table string, count int) (trial []*instance, load cost) {
		s.exec("create table " + table + " (id bigint primary key, city int, price int)")
		trial = s.trial(fmt.Sprintf(searchChannel, table))
		load = s.interleave(func(run int) cost {
			return trial[run].subscribe("homes", count, func(i int) string {
				return fmt.Sprintf(`{"city":%d,"low":%d,"high":%d}`, i/100, i%100*10, i%100*10+9)
			})
		})[0]
		return trial, load
	}
	count := s.size(subscribers)
	few, _ := prepare("few", max(100, count/100))
	many, load := prepare("many", count)
	restart := s.interleave(func(run int) (took cost) {
		began := time.Now()
		daemon := many[run].start()
		took.wall, took.memory = time.Since(began), daemon.PeakMemory()
		must(daemon.Stop())
		return took
	})[0]
	for id := 0; id < rows; id += 1000 {
		for table, cities := range map[string]int{"few": max(1, count/10_000), "many": count / 100} {
			s.exec(fmt.Sprintf("insert into %s select n + %d, floor(random() * %d), floor(random() * 1000) from numbers", table, id, cities))
		}
	}
	costs := s.interleave(func(run int) cost { return many[run].drainOnceStarted(rows) }, func(run int) cost { return few[run].drainOnceStarted(rows) })
	reportRate("Saved searches, with "+countOf(count)+" subscriptions", rows, costs[0], "with "+countOf(count/100), costs[1], 0.5)
	reportTime("… they load in", load.wall, 30*time.Second)
	reportMemory("… memory", max(load.memory, restart.memory, costs[0].memory), 1000)
	reportTime("… a restart is ready in", restart.wall, 10*time.Second)
}

const (
	emergencyChannel = `channels:
  - name: danger
    params: [user]
    from: {me: locations, report: reports}
    where: me.user_id == params.user && distance(point(me.x, me.y), point(report.x, report.y)) <= report.radius
    with:
      shelters: {rows: shelters, where: "distance(point(it.x, it.y), point(report.x, report.y)) <= report.radius"}
    data: {report: report.id, shelters: "map(shelters, .id)"}
`
	// A million users on a square of side 1,000 put a thousand in each report's circle.
	emergencySchema = `create table locations (user_id int primary key, x float8, y float8) with (fillfactor = 80);
		create table reports (id serial primary key, x float8, y float8, radius float8);
		create table shelters (id int primary key, x float8, y float8);
		insert into locations select n, random() * 1000, random() * 1000 from generate_series(0, %d - 1) n;
		insert into shelters select n, random() * 1000, random() * 1000 from generate_series(1, 3000) n;
		create index on reports using gist (circle(point(x, y), radius)); create index on shelters using gist (point(x, y)); analyze`
	newReport = "insert into reports (x, y, radius) values (20 + random() * 960, 20 + random() * 960, 17.84)"
	pollQuery = `select r.id, array(select s.id from shelters s where point(s.x, s.y) <@ circle(point(r.x, r.y), r.radius))
		from locations me join reports r on circle(point(r.x, r.y), r.radius) @> circle(point(me.x, me.y), 0) where me.user_id = $1`
	alertGoal = 500 * time.Millisecond
)

func emergency(s *site) {
	users, seconds := s.size(subscribers), max(2, int(30*min(s.scale, 1)))
	s.exec(fmt.Sprintf(emergencySchema, users))
	s.keepingKafka()
	s.db.SetMaxIdleConns(8)
	in := s.instance(emergencyChannel)
	in.subscribe("danger", users, func(i int) string { return fmt.Sprintf(`{"user":%d}`, i) })
	daemon, delays := in.start(), in.followDelays()
	must(paced(110*seconds, 110, 4, func(i int) (err error) {
		if i%11 == 0 {
			_, err = s.db.Exec(newReport)
			return err
		}
		movers := make([]int32, 100)
		for j := range movers {
			movers[j] = int32(rand.IntN(users/4)*4 + i%4) // no two writers share a row
		}
		_, err = s.db.Exec("update locations set x = x + random() * 4 - 2, y = y + random() * 4 - 2 where user_id = any($1)", movers)
		return err
	}))
	memory := daemon.PeakMemory()
	must(daemon.Stop())
	must(in.CatchUp())
	samples := delays(in.delivered())
	p99 := quantile(samples, 0.99)
	report("Emergency alerts for "+countOf(users)+" users, at 10,000 moves and 10 reports a second: commit to Kafka consumer",
		fmt.Sprintf("p99 %s, median %s, over %s actions; %s", milliseconds(p99), milliseconds(quantile(samples, 0.5)), countOf(len(samples)), megabytes(memory)),
		"", target{"p99 under 500 ms", p99 < alertGoal})
	period := max(p99, alertGoal)
	polled := s.poll(users, period)
	report("… against polling with one indexed query for each", countOf(users)+" subscribers in "+period.Round(time.Millisecond).String(),
		fmt.Sprintf("%.0f× polling (%s)", float64(users)/float64(polled), countOf(polled)), target{"100×", users >= 100*polled})
}

// followDelays measures each action's delay from its commit. The function that it returns waits for count of them.
func (in *instance) followDelays() func(count int) []time.Duration {
	ctx, cancel := context.WithCancel(context.Background())
	in.site.onCleanup(cancel)
	var mu sync.Mutex
	var delays []time.Duration
	go func() {
		_ = in.site.kafka.Follow(ctx, in.topic, func(record testserver.KafkaRecord) bool { // the wait below notices a failure
			_, rest, _ := bytes.Cut(record.Value, []byte(`"time":"`))
			text, _, _ := bytes.Cut(rest, []byte(`"`))
			committed, _ := time.Parse(time.RFC3339Nano, string(text))
			mu.Lock()
			defer mu.Unlock()
			delays = append(delays, time.Since(committed))
			return true
		})
	}()
	return func(count int) []time.Duration {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && count > 0; time.Sleep(10 * time.Millisecond) {
			mu.Lock()
			seen := delays
			mu.Unlock()
			if len(seen) >= count {
				return seen
			}
		}
		panic(failure{fmt.Errorf("the consumer did not get the topic's %d actions", count)})
	}
}

// poll returns how many subscribers the database can answer in a period, with nothing else to do.
func (s *site) poll(users int, period time.Duration) int {
	const lasts = 5 * time.Second
	s.exec("analyze")
	query, end := get(s.db.Prepare(pollQuery)), time.Now().Add(lasts)
	defer query.Close()
	var answered atomic.Int64
	must(paced(8, 1000, 8, func(int) error {
		for ; time.Now().Before(end); answered.Add(1) {
			if _, err := query.Exec(rand.IntN(users)); err != nil {
				return err
			}
		}
		return nil
	}))
	return max(1, int(float64(answered.Load())*period.Seconds()/lasts.Seconds()))
}
