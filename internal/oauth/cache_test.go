package oauth

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"
)

// issuer numbers its tokens, which last an hour.
type issuer struct {
	issued  int
	delay   time.Duration
	failure error
}

func (i *issuer) fetch(context.Context) (*oauth2.Token, error) {
	time.Sleep(i.delay)
	if i.failure != nil {
		return nil, i.failure
	}
	i.issued++
	return &oauth2.Token{AccessToken: fmt.Sprint(i.issued), Expiry: time.Now().Add(time.Hour)}, nil
}

func TestCache(t *testing.T) {
	story := func(name string, play func(t *testing.T, from *issuer, cache *Cache, want func(string))) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				from := &issuer{}
				cache := NewCache(from.fetch, time.Minute)
				play(t, from, cache, func(want string) {
					t.Helper()
					got, err := cache.Token(t.Context())
					if err != nil {
						got = err.Error()
					}
					if got != want {
						t.Errorf("got %q, want %q", got, want)
					}
				})
			})
		})
	}
	story("a token serves until it expires while the issuer is down", func(_ *testing.T, from *issuer, _ *Cache, want func(string)) {
		want("1")
		time.Sleep(47 * time.Minute)
		want("1")
		time.Sleep(2 * time.Minute)
		want("2")
		from.failure = errors.New("down")
		time.Sleep(59 * time.Minute)
		want("2")
		time.Sleep(time.Minute)
		want("down")
	})
	story("a slow renewal holds up only one request", func(_ *testing.T, from *issuer, _ *Cache, want func(string)) {
		want("1")
		from.delay = 10 * time.Second
		time.Sleep(50 * time.Minute)
		go want("2")
		synctest.Wait()
		want("1")
		time.Sleep(time.Minute)
	})
	story("a revoked token is replaced at once, and once", func(_ *testing.T, _ *issuer, cache *Cache, want func(string)) {
		for token := 1; token < 5; token++ {
			want(fmt.Sprint(token))
			cache.Accepted(fmt.Sprint(token))
			cache.Rejected(fmt.Sprint(token - 1))
			want(fmt.Sprint(token))
			cache.Rejected(fmt.Sprint(token))
		}
	})
	story("a receiver that rejects every token does not flood the issuer", func(t *testing.T, from *issuer, cache *Cache, _ func(string)) {
		for range 6000 {
			token, _ := cache.Token(t.Context())
			cache.Rejected(token)
			time.Sleep(100 * time.Millisecond)
		}
		if from.issued < 20 || from.issued > 35 {
			t.Errorf("%d tokens in ten minutes", from.issued)
		}
	})
}
