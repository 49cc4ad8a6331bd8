package channel

import (
	"ecad/change"
	"ecad/rules/internal/eval"
)

const maxAnswers = 4096

// answerCache gives a query or a get the same answer throughout a cycle. Otherwise a result could look updated only
// because the answer changed between its "before" and its "after".
type answerCache struct {
	asker   eval.Asker
	serial  uint64
	answers map[string]answer
}

type answer struct {
	value change.Value
	err   error
}

func (a *answerCache) begin(serial uint64) {
	if serial != a.serial || len(a.answers) > maxAnswers {
		a.serial, a.answers = serial, map[string]answer{}
	}
}

func (a *answerCache) once(question []byte, ask func() (change.Value, error)) (change.Value, error) {
	known, found := a.answers[string(question)]
	if !found {
		known.value, known.err = ask()
		if len(a.answers) <= maxAnswers {
			a.answers[string(question)] = known
		}
	}
	return known.value, known.err
}

func (a *answerCache) Query(query *eval.Query) (change.Value, error) {
	question := change.ListValue(query.Args).AppendJSON([]byte(query.Lookup))
	return a.once(question, func() (change.Value, error) { return a.asker.Query(query) })
}

func (a *answerCache) Get(request *eval.Request) (change.Value, error) {
	question := []byte(request.Lookup)
	for _, param := range request.Params {
		question = param.Value.AppendJSON(append(question, ' '))
	}
	return a.once(question, func() (change.Value, error) { return a.asker.Get(request) })
}
