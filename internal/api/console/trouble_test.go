package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"ecad/internal/monitor"
)

func (p *page) status() monitor.Status {
	p.t.Helper()
	status, err := p.LiveStatus()
	must(p.t, err)
	return status
}

func (p *page) call(words ...string) {
	p.t.Helper()
	_, err := p.Call(words...)
	must(p.t, err)
}

// press clicks an element wherever it is, since a notice may move it at any time.
func (p *page) press(selector string) {
	p.t.Helper()
	p.awaitTrue(fmt.Sprintf("document.querySelector(%q)", selector))
	evaluate[bool](p, fmt.Sprintf("document.querySelector(%q).click() ?? true", selector))
}

// doubleClick lets the first click's request finish before the second comes, which is the harder case. The selector may
// match another element by then.
func (p *page) doubleClick(selector string) {
	p.t.Helper()
	for count := 1; count <= 2; count++ {
		p.awaitTrue(fmt.Sprintf("document.querySelector(%q)", selector))
		evaluate[bool](p, fmt.Sprintf("document.querySelector(%q).dispatchEvent(new MouseEvent('click', {detail: %d}))", selector, count))
		p.awaitTrue(`!document.querySelector('[aria-disabled]')`)
	}
}

func TestTroubleAndDeadLetters(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
	t.Cleanup(receiver.Close)
	config := fmt.Sprintf("sinks: {out: {file: {path: out.jsonl}}, crm: {webhook: {url: %q}}}\nrules:\n", receiver.URL)
	for i := range 110 {
		config += fmt.Sprintf("  - {name: idle-%d, on: {table: orders}, when: new.items == -1, do: {sink: out}}\n", i)
	}
	config += `  - {name: send, on: {table: orders}, when: new.items == 1, do: {sink: crm, method: '"PUT"', path: [new.id]}}` + "\n"
	const ratio = "  - {name: ratio, on: {table: orders}, do: {sink: out, data: 1 / new.items}}\n"
	p := open(t, schema, config+ratio)
	p.expected = regexp.MustCompile(`status of 404`)
	p.await("#state", "streaming")

	p.exec("insert into orders values (701, 1, 1), (702, 1, 1)")
	p.await("#notices", "The sink crm", "2 dead letters", "422")
	p.await("#letter-list", "send → crm 701 PUT /701", "send → crm 702 PUT /702")
	p.press("#entries summary")
	p.await("#entries", `"request": "PUT /701"`)
	p.press("#activity-hold")
	p.exec("insert into orders values (801, 1, 0), (802, 1, 0), (803, 1, 0)")
	p.call("pause", "rule", "idle-109")
	p.call("pause", "sink", "out")
	p.await("#notices", "The rule ratio", "division by zero", "The rule idle-109 is paused", "The sink out is paused")
	p.await("#letter-list", "ratio 801", "ratio 803")
	p.await("#rules tbody tr:nth-child(-n+3)", "ratio", "idle-109", "send")
	p.await("#entries", "3 dead letters", "ratio failed", "× 3", "division by zero")

	p.doubleClick("tr[data-name=out] .action button")
	if p.status().Sinks[0].Paused {
		t.Error("a double click on Resume has paused the sink again")
	}
	p.doubleClick("#letter-list li button")
	must(t, p.daemon.Await("the refusal", func() bool { return p.status().Sinks[1].Queued == 0 }))
	if settled := p.status().Sinks[1].Settled; settled != 3 {
		t.Errorf("after a double click on Retry, the sink has had %d actions", settled)
	}
	// On a machine so slow that the receiver takes seconds, the action is still queued.
	p.awaitTrue(`/^Retried 1 dead letter; (1 refused again: .*422|still queued for crm)/.test(window.toasts.at(-1))`)

	evaluate[bool](p, `Object.assign(document.getElementById('letters-filter'), {value: 'rule ratio'}).dispatchEvent(new Event('change'))`)
	p.awaitTrue(`document.querySelectorAll('#letter-list li').length === 3`)
	p.press("#letters-drop")
	p.await("#confirm", "Drop 3 dead letters of the rule ratio?")
	p.exec("insert into orders values (804, 1, 0)")
	p.await("#letters-count", "6")
	p.press("#confirm [value=yes]")
	p.awaitTrue(`window.toasts.includes('Dropped 3 dead letters.') && document.querySelectorAll('#letter-list li').length === 1`)
	p.await("#letter-list", "ratio 804")

	must(t, p.SetBody(config))
	p.call("reload")
	p.call("dlq", "drop", "--rule", "ratio")
	p.await("#letter-list", "701", "702")
	if text := p.text("#letter-list, #notices"); strings.Contains(text, "ratio") || evaluate[string](p, `document.getElementById('letters-filter').value`) != "" {
		t.Errorf("the page sticks to a rule that has gone: %s", text)
	}
}

func TestKeysFiltersAndRedaction(t *testing.T) {
	t.Parallel()
	const rules = `rules:
  - name: unpaid
    on: {within: 30m, sequence: [{table: orders, op: insert, by: new.id}, {table: payments, op: insert, by: new.id, absent: true}]}
    do: {sink: out, data: 1}
  - {name: pages, on: {table: orders}, window: {size: all, group_by: {url: row.note}, aggregate: {hits: count()}}, do: {sink: out}}
`
	p := open(t, schema+"; create table payments (id bigint primary key)", sinks+rules)
	p.await("#state", "streaming")
	url := "https://shop.example.com/catalogue/" + strings.Repeat("garden-furniture/", 14)
	for id, page := range map[int]string{42: "benches", 1427: "tables", 777001: "chairs"} {
		p.exec(fmt.Sprintf("insert into orders values (%d, 1, 1, '%s', 'card-%[1]d-secret')", id, url+page))
	}
	p.await("#window-chart .legend", "benches", "tables", "chairs")
	p.press("#window-chart .legend button")
	p.await("#window-chart .legend", url)

	p.press("tr[data-name=unpaid] button.link")
	p.await("#waiting-list", "for the deadline, with no insert into payments", " min)")
	p.press("#waiting-close")
	if said, err := p.Call("status", "--rule", "unpaid", "--key", "42"); err != nil || !regexp.MustCompile(`the deadline, with no insert into payments .*Z \(in \d+m`).MatchString(said) {
		t.Errorf("ecad status --rule gives %v:\n%s", err, said)
	}

	p.await("#entries", "card-42-secret", "card-1427-secret", "card-777001-secret")
	filter := func(query, want string) {
		t.Helper()
		evaluate[bool](p, fmt.Sprintf(`Object.assign(document.getElementById('activity-filter'), {value: %q}).dispatchEvent(new Event('input'))`, query))
		if text := p.text("#entries"); strings.Count(text, "insert") != 1 || !strings.Contains(text, want) {
			t.Errorf("the filter %q leaves: %s", query, text)
		}
	}
	filter("orders 777001", "card-777001")
	filter("42", "card-42")

	// The daemon records only 20 entries a second, so these are added to one of its replies.
	evaluate[bool](p, `(() => {
		const real = window.fetch;
		window.fetch = async (url, options) => {
			const reply = await real(url, options);
			if (!url.includes('/feed')) return reply;
			window.fetch = real;
			const page = await reply.json();
			const entry = (i) => ({ id: String(Number(page.next) + 2 + i), kind: 'timer', time: new Date(), changes: [], actions: [], more_actions: 0 });
			return Response.json({ ...page, gaps: [page.next], entries: [...page.entries, ...Array.from({ length: 250 }, (_, i) => entry(i))] });
		};
		return true;
	})()`)
	p.await("#entries", "Not recorded here", "card-42")

	p.press("#entries summary")
	p.await("#activity", "held")
	must(t, p.SetBody(sinks+"tables: {orders: {redact: [card]}}\n"+rules))
	p.call("reload")
	p.await("#entries", "loaded anew")
	if evaluate[bool](p, `document.documentElement.outerHTML.includes('-secret')`) {
		t.Error("a value is still on the page after its column was redacted")
	}

	for script, want := range map[string]string{
		`labelsOf(['{"country":"Norway","city":"Oslo"}', '{"country":"Norway","city":"Bergen"}', '{"'])`: `Norway · Oslo|Norway · Bergen|{"`,
		`labelsOf(['a', 'b'].flatMap((x) => ['1', '2'].map((y) => x + '-'.repeat(60) + y)))`:             "a----------…----------1|a----------…----------2|b----------…----------1|b----------…----------2",
		`['42', '1427', '420', '12.42', '09:42:00', '"id": 42}', 'A-42'].filter(searchFor('42'))`:        `42|"id": 42}|A-42`,
		`['2026-03-01T09:30:00Z', '2026-04-01', 'a.b (c'].filter(searchFor('2026-03'))`:                  "2026-03-01T09:30:00Z",
		`['a.b (c', 'axb (c'].filter(searchFor('(C a.b'))`:                                               "a.b (c",
	} {
		const modules = `Promise.all([import('./console/labels.js'), import('./console/search.js')])`
		if got := evaluate[string](p, modules+".then(([{labelsOf}, {searchFor}]) => "+script+".join('|'))"); got != want {
			t.Errorf("%s\n got %s\nwant %s", script, got, want)
		}
	}
}
