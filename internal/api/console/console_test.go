package console

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	schema = "create table orders (id bigint primary key, total numeric, items int, note text, card text)"
	sinks  = "sinks: {out: {file: {path: out.jsonl}}}\n"
	shop   = sinks + `tables: {orders: {redact: [card]}}
rules:
  - {name: all, on: {table: orders}, do: {sink: out, data: {note: new.note}}}
  - {name: slow, on: {table: orders}, when: new.items > 0, for: 1h, do: {sink: out}}
  - {name: sales, on: {table: orders}, window: {size: 1h, advance: each, group_by: {note: new.note}, aggregate: {sum: sum(new.total)}}, do: {sink: out}}
  - {name: ratio, on: {table: orders}, do: {sink: out, data: 10 / new.items}}
`
	markup = `<img src=x onerror=alert(1)><b id=planted>`
	// A double holds neither.
	bigID, longTotal = "9007199254740993", "12345678901234567890.123456789"
	following        = "Transactions and firings appear here"
)

func TestOperatingAShop(t *testing.T) {
	t.Parallel()
	p := open(t, schema, shop)
	p.await("#state", "streaming")
	p.await("#activity", following)

	p.exec(fmt.Sprintf("insert into orders values (%s, %s, 0, '%s', 'secret-card'), (7, 12.50, 1, 'plain', 'secret-card')", bigID, longTotal, markup))
	p.await("#entries", "2 writes", bigID, longTotal, "12.50", markup, "all → out")
	p.await("#window-chart", markup, longTotal)
	p.click("#letter-list summary")
	p.await("#letter-list", "division by zero", bigID, longTotal, markup)
	p.awaitTrue(`document.querySelector('#throughput .trace')?.getBBox().height > 0`)

	p.click(`tr[data-name=slow] button.link`)
	p.await("#waiting", "1 pending")
	p.do(chromedp.KeyEvent("8" + kb.Enter))
	p.await("#waiting", "Nothing is pending on the key 8")
	p.do(chromedp.KeyEvent(kb.Backspace + "7" + kb.Enter))
	p.await("#waiting", "1 pending on the key 7")
	p.click("#waiting-list summary")
	p.await("#waiting-list", `"total": 12.50`)
	p.do(chromedp.KeyEvent(kb.Escape))

	if evaluate[bool](p, `!!document.querySelector('#planted, main img') || document.documentElement.outerHTML.includes('secret-card')`) {
		t.Fatal("a row's markup became elements, or a redacted value is on the page")
	}

	// The button keeps the focus through refreshes, so the same key resumes.
	p.do(chromedp.Focus(chromedp.CSS("tr[data-name=out] .action button")), chromedp.KeyEvent(kb.Enter))
	p.await("tr[data-name=out]", "paused", "Resume")
	p.click("tr[data-name=all] .action button")
	p.await("tr[data-name=all]", "paused")
	status, err := p.LiveStatus()
	must(t, err)
	if !status.Sinks[0].Paused || !status.Rules[0].Paused {
		t.Fatalf("the daemon has not paused: %+v", status)
	}
	p.awaitTrue(`!document.querySelector('[aria-disabled]')`)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.await("tr[data-name=all]", "on", "Pause")
	p.click("tr[data-name=out] .action button")
	p.await("tr[data-name=out]", "ok")

	must(t, p.SetBody(strings.Replace(shop, "10 / new.items", `'"mended"'`, 1)+"  - {name: fails, on: {table: orders}, do: {sink: out, data: 1 / new.items}}\n"))
	_, err = p.Call("reload")
	must(t, err)
	p.click("#letter-list li button")
	p.await("#toast", "Retried 1 dead letter.")
	p.await("#letters", "None.")
	must(t, p.daemon.Await("the retried action", func() bool {
		actions, _ := p.Actions("out.jsonl")
		return len(actions) > 0 && string(actions[len(actions)-1].Data) == `"mended"`
	}))

	p.exec("insert into orders select g, 1, 0 from generate_series(100, 111) g")
	p.await("#letters-count", "12")
	p.awaitTrue(`document.querySelectorAll('#letter-list li').length === 10`)
	p.click("#letters-newer")
	p.awaitTrue(`document.querySelectorAll('#letter-list li').length === 2`)
	p.click("#letter-list .danger")
	p.do(chromedp.KeyEvent(kb.Escape))
	p.awaitTrue(`!document.querySelector('dialog[open], [aria-disabled]')`)
	p.click("#letter-list .danger")
	// One script cancels and asks again, so the first question's close event arrives while the second is open.
	evaluate[bool](p, `new Promise((resolve) => {
		document.getElementById('confirm').addEventListener('close', () => resolve(true));
		for (const button of ['#confirm [value=no]', '#letters-drop']) document.querySelector(button).click();
	})`)
	p.click("#confirm [value=yes]")
	p.await("#toast", "Dropped 12 dead letters.")
	p.await("#letters", "None.")

	// A snapshot waits for open writers, so the backfill lasts until this one ends.
	writer, err := p.db.Begin()
	must(t, err)
	_, err = writer.Exec("insert into orders values (8, 1, 1)")
	must(t, err)
	_, err = p.HTTP("POST", "/v1/rules/all/backfill", "", nil)
	must(t, err)
	p.await("#progress", "Backfill of all", "0 rows")
	must(t, writer.Rollback())
	p.awaitTrue(`document.getElementById('progress').hidden`)

	p.do(chromedp.EmulateViewport(360, 700))
	p.awaitTrue(`document.documentElement.scrollWidth <= innerWidth && innerWidth === 360`)
	for scheme, colour := range map[string]string{"light": "rgb(244, 245, 248)", "dark": "rgb(14, 17, 23)"} {
		p.useScheme(scheme)
		p.awaitTrue(fmt.Sprintf("getComputedStyle(document.body).backgroundColor === %q", colour))
	}

	const document = `{"__proto__": [1e-07, -0.10, 18446744073709551616, "a\\\"é\n", true, null, {}, []], "": {"b": 1}}`
	if got := evaluate[string](p, fmt.Sprintf(`import('./console/json.js').then((json) => json.spell(json.parse(%q)))`, document)); got != document {
		t.Errorf("JSON came back as %s", got)
	}
}

func TestTokenOutageAndSize(t *testing.T) {
	t.Parallel()
	const token = "token: sésame\n"
	p := open(t, schema, token+sinks+"rules: []")
	p.expected = regexp.MustCompile(`status of (401|503)|ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE`)
	p.await("#login", "needs its token")
	p.do(chromedp.KeyEvent("wrong" + kb.Enter))
	p.await("#login", "That is not the token.")
	evaluate[string](p, `document.getElementById('token').value = 'sésame'`)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.await("#rules", "The config has no rules.")

	must(t, p.daemon.Stop())
	p.await("#away", "out of date")
	p.await("#state", "no answer")
	var rules strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&rules, "  - {name: rule-%d, on: {table: orders}, when: new.items == %[1]d, do: {sink: out}}\n", i)
	}
	must(t, p.SetBody(token+sinks+"rules:\n"+rules.String()))
	_, err := p.Call("setup")
	must(t, err)
	p.start()
	p.await("#state", "streaming")
	p.await("#rules", "1,000", "900 more")
	if text := p.text("#away, #login"); text != "" {
		t.Errorf("the page still shows %q", text)
	}
	p.do(chromedp.SendKeys(chromedp.CSS("#rules input"), "rule-987"))
	p.await("#rules", "1 of 1,000", "rule-987")

	must(t, p.SetBody(token+"rules: [{name: broken}]"))
	_, err = p.Try("reload")
	must(t, err)
	p.await("#notices", "The last reload failed", "ecad.yaml")
}

func TestManyTenants(t *testing.T) {
	t.Parallel()
	var schema strings.Builder
	for i := range 8 {
		fmt.Fprintf(&schema, `create schema t%d; create table t%[1]d.orders (id int primary key, note text); insert into t%[1]d.orders values (1, 'first');
			create table t%[1]d.keyless (n int);`, i)
	}
	p := open(t, schema.String(), sinks+`tables: {"t*.*": {old_rows: none}}
rules: [{name: mirror, on: {table: "t*.*"}, do: {sink: out, data: 1}}]`)
	p.await("#wildcards", "8 tables by wildcard, 8 left out")
	p.await("#notices", "t0.keyless", "7 more")
	if text := p.text("#notices"); strings.Contains(text, "t1.keyless") {
		t.Errorf("each table has a notice: %s", text)
	}
	p.click("#notices summary")
	p.await("#notices", "t7.keyless")

	p.exec("update t3.orders set note = 'third'")
	p.exec("update t4.orders set note = 'fourth'")
	p.await("#entries", "t3.orders", "third", "t4.orders", "fourth")
	p.do(chromedp.SendKeys(chromedp.CSS("#activity-filter"), "t3.orders"))
	p.awaitTrue(`document.querySelectorAll('#entries > li').length === 1`)
}
