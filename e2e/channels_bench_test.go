package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// BenchmarkMillionSubscriptions loads distinct saved searches over HTTP, and restarts. Run it with -benchtime 1x.
func BenchmarkMillionSubscriptions(b *testing.B) {
	const count = 1_000_000
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	server, err := testserver.Start(testserver.PostgresDialect)
	check(err)
	defer server.Close()
	var lines strings.Builder
	random := rand.New(rand.NewPCG(1, 1))
	for i := range count {
		low := random.IntN(1_000_000)
		fmt.Fprintf(&lines, `{"id":"user-%d","params":{"city":"city %d","least":%d,"most":%d},"broker":"out"}`+"\n", i, i%1000, low, low+5000+random.IntN(10_000))
	}
	body := strings.NewReplacer("[city,", "[city, least,", "params.city &&", "params.city && home.price >= params.least &&").Replace(homes)
	for b.Loop() {
		name, err := server.Create()
		check(err)
		db, err := server.Open(name)
		check(err)
		_, err = db.Exec(listings)
		check(err)
		db.Close()
		ecad, err := testdaemon.New(b.TempDir(), testdaemon.Config{URL: server.URL(name), Name: name, Body: body})
		check(err)
		ecad.Timeout = 5 * time.Minute
		_, err = ecad.Call("setup")
		check(err)
		for _, stage := range []string{"load", "restart"} {
			began := time.Now()
			daemon, err := ecad.Start()
			check(err)
			defer daemon.Kill()
			if stage == "load" {
				reply, err := http.Post("http://"+ecad.Address+subscriptions, "application/jsonl", strings.NewReader(lines.String()))
				check(err)
				reply.Body.Close()
			}
			check(daemon.Await("all subscriptions", func() bool {
				status, err := ecad.LiveStatus()
				return err == nil && status.Rules[0].Holding["subscriptions"] == count
			}))
			b.ReportMetric(time.Since(began).Seconds(), stage+"-s")
			b.ReportMetric(daemon.CPU().Seconds(), stage+"-cpu-s")
			b.ReportMetric(float64(daemon.PeakMemory())/1e6, stage+"-MB")
			check(daemon.Stop())
		}
	}
}
