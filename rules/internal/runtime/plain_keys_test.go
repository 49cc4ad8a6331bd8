package runtime

import "testing"

func TestEqualKeysHaveOneForm(t *testing.T) {
	var p plainKeys
	seen := map[string]string{}
	for _, spellings := range [][]string{
		{"1", "1.0", "true", "1e0", "10E-1"},
		{"0", "-0", "-0.00", "false", "0e5"},
		{"100", "100.00", "1e+2"},
		{"-20.5", "-20.50"},
		{"2026-03-01", "2026-03-01T00:00:00", "2026-03-01T00:00:00Z"},
		{"2026-03-01T09:30:00.12", "2026-03-01T09:30:00.12Z"},
		{`{"a":1,"b":[0,"é:,"]}`, `{"b":[-0.0,"\u00e9:,"],"a":true}`},
		{`{"a":2}`}, {"kitchen"}, {""}, {"1e999999"}, {`{"open`}, {`["\`},
	} {
		form := string(p.of([]byte(spellings[0])))
		if other, repeated := seen[form]; repeated {
			t.Errorf("%s and %s have one form", other, spellings[0])
		}
		if seen[form] = spellings[0]; form != spellings[0] && spellings[0][0] != '{' && spellings[0][0] != '[' {
			t.Errorf("%s has become %s", spellings[0], form)
		}
		for _, spelling := range spellings[1:] {
			if got := string(p.of([]byte(spelling))); got != form {
				t.Errorf("%s has the form %q, and %s has %q", spellings[0], form, spelling, got)
			}
		}
	}
}
