package sqlconn

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/internal/config"
)

// hangs stands for a host that never answers.
var hangs = &standing{}

// scriptedHosts are two hosts that say what the test last set. With nil, one is a standby.
type scriptedHosts struct {
	Hosts
	says sync.Map
}

func newScriptedHosts() *scriptedHosts {
	h := &scriptedHosts{}
	h.Names = []string{"a", "b"}
	h.ask = func(ctx context.Context, host int) (*standing, error) {
		said, _ := h.says.Load(host)
		switch said := said.(*standing); said {
		case nil:
			return nil, ErrStandby
		case hangs:
			<-ctx.Done()
			return nil, ctx.Err()
		default:
			return said, nil
		}
	}
	return h
}

func (h *scriptedHosts) primaryOf(a, b *standing) (int, DialFunc, error) {
	h.says.Store(0, a)
	h.says.Store(1, b)
	h.Doubt()
	host, dial, err := h.Primary(context.Background(), func(context.Context, string, string) (net.Conn, error) {
		socket, _ := net.Pipe()
		return socket, nil
	})
	if err != nil {
		host = -1
	}
	return host, dial, err
}

func TestWhichHostIsThePrimary(t *testing.T) {
	timeline := func(number int) *standing { return &standing{lineage: "one", rank: number} }
	executed := func(text string) *standing {
		gtids, err := gomysql.ParseMariadbGTIDSet(text)
		if err != nil {
			t.Fatal(err)
		}
		return &standing{gtids: gtids}
	}
	type round struct {
		a, b *standing
		want int
	}
	for name, rounds := range map[string][]round{
		"a promotion":                         {{timeline(1), nil, 0}, {nil, nil, -1}, {nil, timeline(2), 1}},
		"the first host hangs":                {{hangs, timeline(1), 1}},
		"the former primary runs on":          {{timeline(1), nil, 0}, {timeline(1), timeline(2), 1}},
		"only the former primary is left":     {{nil, timeline(2), 1}, {timeline(1), nil, -1}},
		"unrelated servers go by their order": {{timeline(1), &standing{lineage: "other", rank: 5}, 0}},
		"the one that has more, at a start":   {{executed("0-1-5"), executed("0-2-9"), 1}, {executed("0-1-12"), executed("0-2-9"), 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newScriptedHosts()
			for i, r := range rounds {
				if got, _, err := h.primaryOf(r.a, r.b); got != r.want {
					t.Errorf("round %d chose %d (%v), not %d", i, got, err, r.want)
				}
			}
		})
	}
}

func TestConnectionsEndWithTheirPrimary(t *testing.T) {
	h := newScriptedHosts()
	_, dial, _ := h.primaryOf(&standing{rank: 1}, nil)
	socket, err := dial(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_, _, _ = h.primaryOf(nil, &standing{rank: 2})
	if _, err := socket.Read(make([]byte, 1)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestMySQLURLWithSeveralHosts(t *testing.T) {
	url, err := config.NormalizeURL("mysql://u:p,a@s/s@a:3307,[::1]:3308,c/my%20shop?sslmode=verify-full")
	if err != nil {
		t.Fatal(err)
	}
	address, err := ParseMySQL(string(url))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(address.Hosts.Names, []string{"a:3307", "[::1]:3308", "c:3306"}) || address.Password() != "p,a@s/s" ||
		address.Database != "my shop" || url.Database() != "my shop" || address.Host(2, nil).TLS.ServerName != "c" {
		t.Errorf("got %+v with %v", address, address.Hosts.Names)
	}
}
