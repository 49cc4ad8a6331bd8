package config

import (
	"math"
	"regexp"
	"strconv"
	"time"

	"ecad/internal/shard"
)

// Webhook configures a webhook sink.
type Webhook struct {
	At          Place
	URL         Located[Secret] `key:"url,required" help:"An http or https URL."`
	Secrets     []Secret        `key:"secret" help:"Signs requests as Standard Webhooks do. Several during a rotation."`
	Headers     Map[Secret]     `key:"headers" help:"More request headers."`
	OAuth2      *OAuth2         `key:"oauth2" help:"Where to get the bearer token of the requests."`
	Timeout     Duration        `key:"timeout" help:"How long to wait for a reply. Default: 30s."`
	MaxInFlight int             `key:"max_in_flight" min:"1" help:"Requests at once, each for other keys. Default: 64."`
	Rate        Rate            `key:"rate" help:"The most requests, retries included, such as 5/s, 300/m or 1000/h. Default: no limit."`
	Batch       *Batch          `key:"batch,switch" help:"Send several actions in one request: true, or the settings."`
	Raw         bool            `key:"raw" help:"Send data alone, with the attributes as ce- headers."`
	Body        string          `key:"body" enum:"json,text" help:"With text, data that is text is sent as it is, without the CloudEvent. Default: json."`
	FailedWhen  *Expr           `key:"failed_when" help:"A condition on the reply that turns a 2xx into a refusal."`
	KeepReplies bool            `key:"keep_replies" help:"Put the start of a refusal's body in its dead letter."`
	TLS         *TLS            `key:"tls,switch" help:"Settings for an https URL."`
	MaxRefusals int             `key:"max_refusals" min:"1" help:"Hold the sink once this many actions in a row have become dead letters. Default: 100."`
	Common
}

// ShareOf returns the settings of one shard, so that rate and max_in_flight bound all shards together.
func (w Webhook) ShareOf(id shard.ID) *Webhook {
	if id.Count <= 1 {
		return &w
	}
	const century = Rate(100 * 365 * 24 * time.Hour) // which keeps the product from overflowing
	w.Rate = min(w.Rate, century/Rate(id.Count)) * Rate(id.Count)
	if w.MaxInFlight > 0 {
		w.MaxInFlight = max(1, (w.MaxInFlight+id.Count-1-id.Index)/id.Count)
	}
	return &w
}

// Batch configures a webhook's requests of several actions.
type Batch struct {
	Size     int    `key:"size" min:"1" help:"The most actions in a request. Default: 100."`
	As       string `key:"as" enum:"array,lines" help:"A JSON array, or one action a line. Default: array, or lines with body: text."`
	MaxBytes Size   `key:"max_bytes" help:"The largest body, unless one action is larger. Default: 1MiB."`
}

// Request holds an action's keys for a webhook sink.
type Request struct {
	Method *Expr     `key:"method" help:"For a webhook sink, an expression for the HTTP method. Default: POST."`
	Path   []Expr    `key:"path" help:"For a webhook sink, an expression for each segment after its url."`
	Params Map[Expr] `key:"params" help:"For a webhook sink, values for the query string. Null is left out, and a list repeats its name."`
}

// HasRequest reports whether any of the keys is given.
func (r *Request) HasRequest() bool { return r.Method != nil || len(r.Path) > 0 || len(r.Params) > 0 }

func validateRequest(action *Action, sinks map[string]Sink, mistakes *Errors) {
	sink, found := sinks[action.Sink.Value]
	switch {
	case !action.HasRequest():
	case action.Emit.At.Line > 0:
		mistakes.Add(action.At, "method, path and params go with a webhook sink, not with emit; remove them")
	case found && sink.Webhook == nil:
		mistakes.Add(action.At, "method, path and params go with a webhook sink, which %s is not", action.Sink.Value)
	}
}

// Rate is written like 5/s or 100/10s, and holds the time from one request to the next.
type Rate time.Duration

const ratePattern = `^ *([0-9]*\.?[0-9]+) */ *([0-9]*)([smhd]) *$`

var rateForm = regexp.MustCompile(ratePattern)

func parseRate(text string) (_ Rate, ok bool) {
	parts := rateForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	if parts[2] == "" {
		parts[2] = "1"
	}
	count, _ := strconv.ParseFloat(parts[1], 64)
	period, _ := ParseDuration(parts[2] + parts[3]) // 0 if it overflows
	interval := math.Ceil(float64(period) / count)
	const year = float64(365 * 24 * time.Hour)
	return Rate(interval), interval > 0 && interval <= year
}
