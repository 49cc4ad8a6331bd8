package console

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const patience = 90 * time.Second

var server testserver.Database

func TestMain(m *testing.M) {
	var err error
	if server, err = testserver.Start(testserver.PostgresDialect); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	server.Close()
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// page is a browser on the console of a daemon with a database of its own. The test fails if the browser logs
// anything unexpected, or if the page asks for anything from elsewhere.
type page struct {
	*testdaemon.Ecad
	t      *testing.T
	db     *sql.DB
	daemon *testdaemon.Process
	tab    context.Context

	mu        sync.Mutex
	logged    []string
	requested []string
	expected  *regexp.Regexp // in the browser's log
}

func open(t *testing.T, schema, config string) *page {
	t.Helper()
	p := &page{t: t}
	name, err := server.Create()
	must(t, err)
	p.db, err = server.Open(name)
	must(t, err)
	t.Cleanup(func() { p.db.Close() })
	p.exec(schema)
	p.Ecad, err = testdaemon.New(t.TempDir(), testdaemon.Config{URL: server.URL(name), Name: name, Body: config})
	must(t, err)
	_, err = p.Call("setup")
	must(t, err)
	p.start()
	p.launch()
	p.do(chromedp.EmulateViewport(1440, 1000), chromedp.Navigate("http://"+p.Address+"/"))
	// A toast goes after some seconds, so all are kept for the test to read.
	evaluate[bool](p, `(() => {
		const toast = document.getElementById('toast');
		window.toasts = [];
		new MutationObserver(() => toast.textContent && window.toasts.push(toast.textContent)).observe(toast, { childList: true });
		return true;
	})()`)
	return p
}

func (p *page) start() {
	p.t.Helper()
	var err error
	p.daemon, err = p.Start()
	must(p.t, err)
	p.t.Cleanup(p.daemon.Kill)
}

func (p *page) launch() {
	program, err := testserver.FindProgram("chromium", "chromium")
	must(p.t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	browser, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(browser)
	p.tab = tab
	p.t.Cleanup(func() {
		closeTab()
		closeBrowser()
		p.checkConduct()
	})
	must(p.t, chromedp.Listen(tab, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			p.note(&p.requested, sent.Request.URL)
		}
	}))
	messages := chromedp.Console(tab)
	go func() {
		for message, err := range messages {
			if err == nil && message.Type != "debug" {
				p.note(&p.logged, message.Text+" at "+message.URL)
			}
		}
	}()
}

func (p *page) note(list *[]string, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*list = append(*list, text)
}

func (p *page) checkConduct() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, text := range p.logged {
		if p.expected == nil || !p.expected.MatchString(text) {
			p.t.Errorf("the browser logged: %s", text)
		}
	}
	for _, url := range p.requested {
		if !strings.HasPrefix(url, "http://"+p.Address+"/") {
			p.t.Errorf("the page asked for %s", url)
		}
	}
	if len(p.requested) == 0 {
		p.t.Error("no request was seen")
	}
}

func (p *page) exec(statements string) {
	p.t.Helper()
	_, err := p.db.Exec(statements)
	must(p.t, err)
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, patience)
	defer cancel()
	must(p.t, chromedp.Do(ctx, steps...))
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func evaluate[T any](p *page, script string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.tab, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	must(p.t, err)
	return result
}

// text is what the visible elements that match show, with each run of white space as one space.
func (p *page) text(selector string) string {
	p.t.Helper()
	script := `[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText ?? e.textContent).join(' ')`
	return strings.Join(strings.Fields(evaluate[string](p, fmt.Sprintf(script, selector))), " ")
}

// await waits until that text has all the parts.
func (p *page) await(selector string, parts ...string) {
	p.t.Helper()
	var text string
	err := testdaemon.Await(fmt.Sprintf("%q in %s", parts, selector), patience, func() (bool, error) {
		text = p.text(selector)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil {
		p.t.Fatalf("%v; it shows: %.2000s", err, text)
	}
}

func (p *page) awaitTrue(script string) {
	p.t.Helper()
	must(p.t, testdaemon.Await(script, patience, func() (bool, error) { return evaluate[bool](p, "Boolean("+script+")"), nil }))
}

func (p *page) useScheme(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(p.t, err)
}
