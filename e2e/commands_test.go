package e2e

import (
	"fmt"
	"testing"
)

func TestPauseThatWasResumedCannotFillTheOutbox(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), "create table t (id int primary key, v text)", "max_outbox: 1B\n"+outSink+oneRule)
	f.call("pause sink out")
	for id := range 4 { // more than the evaluator takes at once
		f.exec(fmt.Sprintf("insert into t values (%d, repeat('x', 3000000))", id))
	}
	f.call("resume sink out")
	f.catchUp("--timeout", "40s")
	f.expect("t:0 t:1 t:2 t:3")
}
