package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	shopSchema = `create table sellers (id int primary key, rating int);
		create table offers (id int primary key, seller int, shelf int, price int);
		create table searches (id int primary key, shelf int, most int);
		create table probes (id int primary key, seller int);
		insert into sellers values (0, 1), (1, 2); insert into offers values (0, 0, 0, 5), (1, 1, 0, 7), (2, 1, 1, null);
		insert into searches values (0, 0, 10), (1, 0, 10), (2, 0, 4), (3, 1, 15), (4, 2, 99)`

	// Each transaction adds a probe, whose action comes last and so marks the end of the transaction's.
	shopRules = outSink + `
rules:
  - name: probe
    priority: -1
    on: {table: probes}
    with:
      seller: {row: sellers, where: it.id == new.seller}
      offers: {rows: offers, where: it.seller == new.seller}
    do: {sink: out, data: '[[new.id, seller.rating], map(offers, .id), map(offers, .price)]'}
  - name: shelf
    on: {table: offers}
    window:
      size: all
      group_by: {shelf: row.shelf}
      aggregate: {n: count(), total: sum(row.price), least: min(row.price), most: max(row.price), kinds: distinct(row.seller)}
    do: {sink: out, data: '[[shelf, n, total, least, most, kinds]]'}
channels:
  - name: found
    params: [shelf, most]
    from: {offer: offers, seller: sellers}
    where: offer.seller == seller.id && offer.shelf == params.shelf && offer.price <= params.most
    data: '[offer.id, seller.id, offer.price, seller.rating]'
    notify: [added, updated, removed]
    initial: true
    subscriptions: {table: searches, params: {shelf: row.shelf, most: row.most}, broker: '"out"'}
`
)

// shopState is the tables after a commit, with each part's rows as rowsOf spells them.
type shopState struct{ lookups, shelves, results string }

func (f *fixture) queryShop(probe, seller int) shopState {
	offers := fmt.Sprintf(" from offers where seller = %d order by offers.id", seller)
	list := func(query string) string { return strings.ReplaceAll(f.rowsOf(query), " ", ",") }
	sorted := func(query string) string {
		return strings.Join(slices.Sorted(strings.FieldsSeq(f.rowsOf(query))), " ")
	}
	return shopState{
		lookups: fmt.Sprintf("[[%d,%s],[%s],[%s]]", probe, list(fmt.Sprintf("select max(rating) from sellers where id = %d", seller)),
			list("select id"+offers), list("select price"+offers)),
		shelves: sorted("select shelf, count(*), coalesce(sum(price), 0), min(price), max(price), count(distinct seller) from offers group by shelf"),
		results: sorted(`select q.id, o.id, s.id, o.price, s.rating
			from searches q join offers o on o.shelf = q.shelf and o.price <= q.most join sellers s on s.id = o.seller`),
	}
}

func randomShopWrite(random *rand.Rand) string {
	offer, seller, shelf, price := random.IntN(12), random.IntN(4), random.IntN(3), fmt.Sprint(random.IntN(20))
	if random.IntN(8) == 0 {
		price = "null"
	}
	switch random.IntN(10) {
	case 0:
		return fmt.Sprintf("delete from offers where id = %d", offer)
	case 1:
		return fmt.Sprintf("delete from offers where shelf = %d and seller <> %d", shelf, seller)
	case 2:
		return fmt.Sprintf("update offers set price = price + 1, shelf = %d where seller = %d", shelf, seller)
	case 3:
		return fmt.Sprintf("delete from offers where id = %[1]d; update offers set id = %[1]d where id = %[2]d", offer, random.IntN(12))
	case 4:
		return fmt.Sprintf("delete from sellers where id = %d", seller)
	case 5, 6:
		return fmt.Sprintf("delete from sellers where id = %[1]d; insert into sellers values (%[1]d, %[2]d)", seller, random.IntN(3))
	}
	return fmt.Sprintf("delete from offers where id = %[1]d; insert into offers values (%[1]d, %d, %d, %s)", offer, seller, shelf, price)
}

// replayShop returns what a consumer of the file knows at each probe.
func (f *fixture) replayShop() (states []shopState) {
	shelves, results := map[string]string{}, map[string]string{}
	joined := func(rows map[string]string) string { return strings.Join(slices.Sorted(maps.Values(rows)), " ") }
	for _, action := range f.actions() {
		switch action.Type {
		case "probe":
			states = append(states, shopState{string(action.Data), joined(shelves), joined(results)})
		case "shelf":
			row := strings.Trim(string(action.Data), "[]")
			cells := strings.Split(row, ",")
			if shelves[cells[0]] == row {
				f.t.Fatalf("after %d commits, a group fired unchanged: %s", len(states), row)
			}
			shelves[cells[0]] = row
			if cells[1] == "0" {
				delete(shelves, cells[0])
			}
		case "found":
			var news struct {
				Change        string
				Result        json.RawMessage
				Subscriptions []string
			}
			must(f.t, json.Unmarshal(action.Data, &news))
			for _, id := range news.Subscriptions {
				row := id + "," + strings.Trim(string(news.Result), "[]")
				key := strings.Join(strings.Split(row, ",")[:3], ",")
				old, known := results[key]
				if known == (news.Change == "added") || (old == row) != (news.Change == "removed") {
					f.t.Fatalf("after %d commits, %q was %s as %q", len(states), old, news.Change, row)
				}
				results[key] = row
				if news.Change == "removed" {
					delete(results, key)
				}
			}
		}
	}
	return states
}

func TestLookupsAggregatesAndChannelsEqualQueriesUnderKills(t *testing.T) {
	on(t, unlessShort(allKinds, postgres), func(t *testing.T, k *kind) {
		random := rand.New(rand.NewPCG(seed(t), 11))
		f := prepared(t, k.shared(t), shopSchema, shopRules)
		var want []shopState
		commit := func(times int) {
			for range times {
				statements, seller := "begin; ", random.IntN(4)
				for range 1 + random.IntN(5) {
					statements += randomShopWrite(random) + "; "
				}
				f.exec(statements + fmt.Sprintf("insert into probes values (%d, %d); commit", len(want), seller))
				want = append(want, f.queryShop(len(want), seller))
			}
		}
		for range setting(t, "ECAD_TEST_KILLS", 6) {
			commit(random.IntN(20)) // a backlog, whose lookups must not see what came later
			daemon := f.start()
			commit(10 + random.IntN(20))
			time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
			daemon.Kill()
		}
		f.catchUp()
		f.wantLetters(0, "")
		got := f.replayShop()
		if len(got) != len(want) {
			t.Fatalf("%d commits, and %d probes", len(want), len(got))
		}
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("after commit %d\n got %+v\nwant %+v", i, got[i], want[i])
			}
		}
		if !slices.ContainsFunc(want[len(want)/2:], func(s shopState) bool { return s.results != "" }) {
			t.Error("the channel had no results")
		}
	})
}
