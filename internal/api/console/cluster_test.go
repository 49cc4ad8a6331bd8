package console

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

func TestAClusterLosesAMemberAndKafka(t *testing.T) {
	t.Parallel()
	kafka, err := testserver.StartFakeKafka(testserver.KafkaOptions{Brokers: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	p := open(t, schema, shop+fmt.Sprintf("cluster: {kafka: {brokers: %q}}", kafka.Brokers()[0]))
	p.expected = regexp.MustCompile(`status of 50[23]|ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE`)
	p.await("#state", "streaming")
	p.await("#members", "active", p.Address)
	p.await("#notices", "No standby is ready", "Start another member")

	other, err := testdaemon.New(t.TempDir(), p.Config)
	must(t, err)
	must(t, other.SetBody(strings.Replace(p.Config.Body, "10 / new.items", "20 / new.items", 1)))
	otherDaemon, err := other.Start()
	must(t, err)
	t.Cleanup(otherDaemon.Kill)
	p.await("#notices", "has other rules")
	must(t, other.SetBody(p.Config.Body))
	p.await("#members", "standby yes http://"+other.Address)
	p.awaitTrue(`!document.querySelector('#notices li')`)

	// This page's member comes back as the standby, and shows the other's rules.
	must(t, p.daemon.Stop())
	must(t, otherDaemon.Await("the takeover", func() bool {
		status, err := other.LiveStatus()
		return err == nil && status.Source.State == "streaming"
	}))
	p.start()
	p.await("#members", "active yes http://"+other.Address, "standby yes http://"+p.Address)
	p.exec("insert into orders values (1, 1, 1)")
	p.await("tr[data-name=slow]", "1 timer")
	p.do(chromedp.EmulateViewport(360, 700))
	p.awaitTrue(`document.documentElement.scrollWidth <= innerWidth && innerWidth === 360`)

	kafka.Down()
	otherDaemon.Kill()
	p.await("#notices", "No member is active", "Kafka")
	p.await("#members", "standby no")
	if text := p.text("#tiles, #rules, #sinks"); text != "" {
		t.Errorf("a standby knows nothing of the rules, yet the page shows %q", text)
	}
	if text, err := p.Call("status"); err != nil || !strings.Contains(text, "once an active member answers") {
		t.Errorf("ecad status gives %v:\n%s", err, text)
	}

	kafka.Up()
	p.await("#state", "streaming")
	p.await("tr[data-name=slow]", "1 timer")
}

func TestShardsShowTheirMemberAndLag(t *testing.T) {
	t.Parallel()
	kafka, err := testserver.StartFakeKafka(testserver.KafkaOptions{Brokers: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	p := open(t, schema, shop+fmt.Sprintf("cluster: {shards: 2, kafka: {brokers: %q}}", kafka.Brokers()[0]))
	p.await("#state", "streaming")
	status, err := p.LiveStatus()
	must(t, err)
	p.await("#shards", "0 "+status.Cluster.Member+" streaming 0", "1 "+status.Cluster.Member+" streaming 0")
	p.exec("insert into orders values (1, 1, 1), (2, 1, 1), (3, 1, 1), (4, 1, 1)")
	p.await("tr[data-name=slow]", "4 timers")
	p.await("#entries", "4 writes")
	p.do(chromedp.EmulateViewport(360, 700))
	p.awaitTrue(`document.documentElement.scrollWidth <= innerWidth && innerWidth === 360`)
}
