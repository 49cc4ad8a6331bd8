package lookupclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ecad/change"
	"ecad/rules"
)

const longTimeout = 20 * time.Second

func ask(t *testing.T, timeout time.Duration, handler http.HandlerFunc, params ...rules.Param) (string, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	client := New(nil, nil)
	defer client.Close()
	request := &rules.Request{
		URL:    strings.Replace(server.URL, "//", "//me:hush@", 1) + "/hush?key=hush",
		Params: params, Headers: []rules.Header{{Name: "X-Token", Value: "hush"}},
	}
	request.Timeout = timeout
	reply, err := client.Asker(t.Context()).Get(request)
	if err != nil && strings.Contains(err.Error(), "hush") {
		t.Errorf("the error shows a secret: %v", err)
	}
	return string(reply.AppendJSON(nil)), err
}

func TestParamsStayInTheQueryString(t *testing.T) {
	got, err := ask(t, longTimeout, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		fmt.Fprintf(w, `[%q, %q, %q, 12345678901234567890.10]`, r.RequestURI, password, r.Header.Get("X-Token"))
	},
		rules.Param{Name: "a&b", Value: change.TextValue("../x?y=1&key=2#z é")}, rules.Param{Name: "none"},
		rules.Param{Name: "n", Value: change.ListValue([]change.Value{change.IntValue(1), change.IntValue(2)})})
	want := `["/hush?key=hush&a%26b=..%2Fx%3Fy%3D1%26key%3D2%23z+%C3%A9&n=1&n=2","hush","hush",12345678901234567890.10]`
	if err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestTransientFailuresAreRetried(t *testing.T) {
	var calls atomic.Int32
	got, err := ask(t, longTimeout, func(w http.ResponseWriter, _ *http.Request) {
		switch calls.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, "7")
		}
	})
	if got != "7" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPermanentFailuresAreNot(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"404":          func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.RequestURI, http.StatusNotFound) },
		"not followed": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/hush2", http.StatusFound) },
		"not JSON":     func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) },
		"over 16 MiB":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", maxReplyBytes), "1") },
	} {
		var calls atomic.Int32
		_, err := ask(t, longTimeout, func(w http.ResponseWriter, r *http.Request) { calls.Add(1); handler(w, r) })
		if err == nil || !strings.Contains(err.Error(), want) || calls.Load() != 1 {
			t.Errorf("want %q after one call, got %v after %d", want, err, calls.Load())
		}
	}
}

func TestTheTimeoutCoversRetries(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
	} {
		if _, err := ask(t, 100*time.Millisecond, handler); err == nil || !strings.Contains(err.Error(), "timeout of 100ms") {
			t.Errorf("got %v", err)
		}
	}
}
