package change_test

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"ecad/change"
)

func number(t testing.TB, text string) change.Value {
	t.Helper()
	v, ok := change.ParseNumber(text)
	if !ok {
		t.Fatalf("%q is not a number", text)
	}
	return v
}

func rational(t testing.TB, text string) *big.Rat {
	t.Helper()
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		t.Fatalf("math/big cannot read %q", text)
	}
	return r
}

// shortest prints r rounded half away from zero, as a computed number prints.
func shortest(r *big.Rat, decimals int) string {
	text := r.FloatString(decimals)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	if text == "-0" {
		return "0"
	}
	return text
}

// checkNumbers holds every operation on two exact numbers against math/big.
func checkNumbers(t *testing.T, left, right string) {
	const exact = 1000 // more decimals than any result has
	a, b, x, y := number(t, left), number(t, right), rational(t, left), rational(t, right)
	expect := func(operation, want string) func(change.Value, error) {
		return func(got change.Value, err error) {
			if err != nil || got.String() != want {
				t.Fatalf("%s of %s and %s: got %s, %v; want %s", operation, left, right, got, err, want)
			}
		}
	}
	expect("sum", shortest(new(big.Rat).Add(x, y), exact))(change.Add(a, b))
	expect("difference", shortest(new(big.Rat).Sub(x, y), exact))(change.Subtract(a, b))
	expect("product", shortest(new(big.Rat).Mul(x, y), exact))(change.Multiply(a, b))
	expect("cube", shortest(new(big.Rat).Mul(x, new(big.Rat).Mul(x, x)), exact))(change.Power(a, change.IntValue(3)))
	if y.Sign() != 0 {
		quotient := new(big.Rat).Quo(x, y)
		expect("quotient", shortest(quotient, 18))(change.Divide(a, b))
		whole := new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))
		expect("remainder", shortest(new(big.Rat).Sub(x, whole.Mul(whole, y)), exact))(change.Remainder(a, b))
	} else if _, err := change.Divide(a, b); err == nil {
		t.Fatalf("%s / %s did not fail", left, right)
	}
	for _, decimals := range []int{0, 2, 17, 25} {
		expect("rounding", shortest(x, decimals))(change.Round(a, decimals))
	}
	floor := new(big.Int).Div(x.Num(), x.Denom())
	expect("floor", floor.String())(change.Floor(a))
	if !x.IsInt() {
		floor.Add(floor, big.NewInt(1))
	}
	expect("ceiling", floor.String())(change.Ceil(a))

	if got := change.Compare(a, b); got != x.Cmp(y) {
		t.Fatalf("comparing %s with %s gives %d", left, right, got)
	}
	if same := bytes.Equal(a.AppendHashKey(nil), b.AppendHashKey(nil)); same != (x.Cmp(y) == 0) {
		t.Fatalf("%s and %s have equal hash keys: %t", left, right, same)
	}
	if n, ok := a.Int(); ok != (x.IsInt() && x.Num().IsInt64()) || ok && n != x.Num().Int64() {
		t.Fatalf("%s as an integer: %d, %t", left, n, ok)
	}
	if want, _ := x.Float64(); a.Float() != want {
		t.Fatalf("%s as a float: %v, want %v", left, a.Float(), want)
	}
}

// edges are where the int64 form ends.
var edges = strings.Fields(`0 -0 0.00 1 -1 1.0 0.5 -0.5 2.5 3 9223372036854775807 9223372036854775808 -9223372036854775807
	-9223372036854775808 -9223372036854775809 9223372036854775807.0 4294967296 3037000500 0.000000000000000001 0.0000000000000000005
	9.223372036854775807 0.999999999999999999 999999999999999999 1000000000000000000 1e18 1e19 10e-19 0e30 0.0000000000000000000`)

func TestNumbersAgreeWithMathBig(t *testing.T) {
	for _, a := range edges {
		for _, b := range edges {
			checkNumbers(t, a, b)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string {
		text := make([]byte, 1+random.IntN(1+random.IntN(24)))
		for i := range text {
			text[i] = "0001234556789999"[random.IntN(16)]
		}
		return string(text)
	}
	next := func() string {
		return []string{"", "-"}[random.IntN(2)] + digits() + []string{"", "." + digits()}[random.IntN(2)]
	}
	for range 5000 {
		checkNumbers(t, next(), next())
	}
}

func FuzzNumbers(f *testing.F) {
	for i, edge := range edges {
		f.Add(edge, edges[len(edges)-1-i])
	}
	valid := regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?0*\d{1,9})?$`)
	modest := regexp.MustCompile(`^[^eE]{1,60}([eE][+-]?\d{1,2})?$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if _, ok := change.ParseNumber(a); ok != valid.MatchString(a) {
			t.Fatalf("%q is a number: %t", a, ok)
		}
		if valid.MatchString(a) && valid.MatchString(b) && modest.MatchString(a) && modest.MatchString(b) {
			checkNumbers(t, a, b)
		}
	})
}

func TestNumbersKeepTheirScale(t *testing.T) {
	for text, want := range map[string]string{
		"1.50": "1.50", "-0.00": "0.00", "007": "7", "1.5e3": "1500", "15e-4": "0.0015", "1e999999999": "1e999999999",
		"0.1000000000000000000000": "0.1000000000000000000000", "-123456789012345678901234567890.10": "-123456789012345678901234567890.10",
	} {
		if got := number(t, text).String(); got != want {
			t.Errorf("%s prints as %s, want %s", text, got, want)
		}
	}
}

func TestFloats(t *testing.T) {
	for f, want := range map[float64]string{0.1: "0.1", 1e21: "1e+21", 1e-7: "1e-07", 100: "100", math.Inf(-1): `"-Infinity"`, math.NaN(): `"NaN"`} {
		if got := string(change.FloatValue(f).AppendJSON(nil)); got != want {
			t.Errorf("%v prints as %s, want %s", f, got, want)
		}
	}
	if sum, _ := change.Add(change.FloatValue(0.1), number(t, "0.2")); sum.String() != "0.30000000000000004" {
		t.Errorf("a float and a decimal add up to %s", sum)
	}
	if rounded, _ := change.Round(change.FloatValue(2.675), 2); rounded.String() != "2.68" {
		t.Errorf("2.675 rounds to %s", rounded)
	}
}

func TestHugeNumbersCompareButDoNotCompute(t *testing.T) {
	huge, one := number(t, "1e999999999"), change.IntValue(1)
	if change.Compare(huge, one) != 1 || change.Compare(number(t, "1e-999999999"), one) != -1 {
		t.Error("wrong order")
	}
	for name, operate := range map[string]func(a, b change.Value) (change.Value, error){
		"+": change.Add, "*": change.Multiply, "/": change.Divide, "%": change.Remainder, "**": change.Power,
	} {
		if _, err := operate(huge, one); err == nil || !strings.Contains(err.Error(), "300,000 digits") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
