package soak

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"ecad/internal/testing/testdaemon"
)

// impatient gives up on a member that is frozen, or that passes the request to one.
var impatient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}

type request struct {
	method, path, body, idempotencyKey string
	// timeout, if set, takes the place of impatient's.
	timeout time.Duration
}

func (q request) send(to *testdaemon.Ecad) (status int, reply []byte, err error) {
	made, err := http.NewRequest(q.method, "http://"+to.Address+q.path, strings.NewReader(q.body))
	if err != nil {
		return 0, nil, err
	}
	if q.idempotencyKey != "" {
		made.Header.Set("Idempotency-Key", q.idempotencyKey)
	}
	client := *impatient
	client.Timeout = cmp.Or(q.timeout, client.Timeout)
	response, err := client.Do(made)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// insist sends a request until it succeeds, as a client behind a load balancer would. inDoubt says that an earlier
// attempt may have taken effect too.
func (q request) insist(pick func() *testdaemon.Ecad) (reply []byte, inDoubt bool, err error) {
	for began := time.Now(); ; inDoubt = true {
		status, reply, err := q.send(pick())
		deletedAlready := inDoubt && q.method == http.MethodDelete && status == http.StatusNotFound
		if err == nil && (status/100 == 2 || deletedAlready) {
			return reply, inDoubt, nil
		}
		if status/100 == 4 || time.Since(began) > patience {
			if err == nil {
				err = fmt.Errorf("status %d: %s", status, reply)
			}
			return nil, inDoubt, fmt.Errorf("%s %s: %w", q.method, q.path, err)
		}
		if os.IsTimeout(err) { // the members may be slow, and not frozen
			q.timeout = 2 * cmp.Or(q.timeout, impatient.Timeout)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
