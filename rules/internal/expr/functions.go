package expr

import (
	"fmt"
	"math"
	"strings"

	"ecad/change"
)

// functions holds the built-ins. It is filled in init because they refer to the compiler, which refers to it.
var functions map[string]function

func init() {
	text, list, number, predicate := []kindSet{texts}, []kindSet{lists}, []kindSet{numbers}, []kindSet{lists, anything}
	points := []kindSet{maps | lists, maps | lists}
	functions = map[string]function{
		"len":     {usage: "len(value)", params: []kindSet{texts | binaries | lists | maps}, result: always(wholeType), run: lengthOf},
		"lower":   {usage: "lower(text)", params: text, result: always(Text), run: recase(strings.ToLower)},
		"upper":   {usage: "upper(text)", params: text, result: always(Text), run: recase(strings.ToUpper)},
		"trim":    {usage: "trim(text) or trim(text, characters)", params: []kindSet{texts, texts}, optional: 1, result: always(Text), run: trim},
		"split":   {usage: "split(text, separator) or split(text, separator, most)", params: []kindSet{texts, texts, numbers}, optional: 1, result: always(ListOf(Text)), run: split},
		"join":    {usage: "join(list) or join(list, separator)", params: []kindSet{lists, texts}, optional: 1, result: always(Text), run: join},
		"replace": {usage: "replace(text, old, new)", params: []kindSet{texts, texts, texts}, result: always(Text), run: replace},

		"string":    {usage: "string(value)", params: []kindSet{anything}, result: always(Text), run: toText},
		"number":    {usage: "number(value)", params: []kindSet{scalars &^ binaries}, result: always(Number), check: checkConversion, run: toNumber},
		"duration":  {usage: `duration("30m")`, params: []kindSet{texts | numbers | timesOfDay | durations}, result: always(Duration), check: checkConversion, run: toTemporal(change.DurationKind)},
		"timestamp": {usage: `timestamp("2026-03-01T09:30:00Z")`, params: []kindSet{texts | numbers | times}, result: always(Time), check: checkConversion, run: toTemporal(change.TimeKind)},

		"format":     {usage: `format("%s owes %.2f", name, total)`, params: []kindSet{texts, anything}, optional: 1, variadic: true, takesNull: true, result: always(Text), check: checkFormat, run: format},
		"formatTime": {usage: `formatTime(time, "%F %H:%M") or formatTime(time, "%F %H:%M", zone)`, params: []kindSet{times | texts, texts, texts}, optional: 1, result: always(Text), check: checkTexts(textTests{checkTime, checkConstantTimeFormat, checkZone}), run: formatTime},
		"startOf":    {usage: `startOf(time, "day") or startOf(time, "day", zone)`, params: []kindSet{times | texts, texts, texts}, optional: 1, result: always(Time), check: checkTexts(textTests{checkTime, checkUnit, checkZone}), run: startOf},
		"addDate":    {usage: "addDate(time, years, months, days), with a zone after them or without", params: []kindSet{times | texts, numbers, numbers, numbers, texts}, optional: 1, result: always(Time), check: checkTexts(textTests{0: checkTime, 4: checkZone}), run: addDate},

		"merge": {usage: "merge(map, map, …)", params: []kindSet{maps}, variadic: true, takesNull: true, result: mergeType, run: merge},
		"omit":  {usage: `omit(map, ["name", …])`, params: []kindSet{maps, lists}, result: omitType, check: checkNames, run: omit},
		"pick":  {usage: `pick(map, ["name", …])`, params: []kindSet{maps, lists}, result: pickType, check: checkNames, run: pick},

		"sha256":     {usage: "sha256(value)", params: []kindSet{scalars}, result: always(Text), run: sha256Hex},
		"hmac":       {usage: "hmac(key, value)", params: []kindSet{texts | binaries, scalars}, result: always(Text), run: hmacHex},
		"toBase64":   {usage: "toBase64(value)", params: []kindSet{scalars}, result: always(Text), run: toBase64},
		"fromBase64": {usage: "fromBase64(text)", params: text, result: always(Dynamic), run: fromBase64},
		"toJSON":     {usage: "toJSON(value)", params: []kindSet{anything}, takesNull: true, result: always(Text), run: toJSON},
		"fromJSON":   {usage: "fromJSON(text)", params: []kindSet{texts | binaries}, result: always(Dynamic), run: fromJSON},

		"abs":   {usage: "abs(number)", params: []kindSet{numbers | durations}, result: quantityOfFirst, run: onFirst(abs)},
		"round": {usage: "round(number) or round(number, decimals)", params: []kindSet{numbers, numbers}, optional: 1, result: always(Number), run: round},
		"floor": {usage: "floor(number)", params: number, result: always(Number), run: onFirst(change.Floor)},
		"ceil":  {usage: "ceil(number)", params: number, result: always(Number), run: onFirst(change.Ceil)},

		"min":   {usage: "min(list) or min(a, b, …)", params: []kindSet{scalars | lists}, variadic: true, takesNull: true, result: extremeType, check: checkExtreme, run: extreme(-1)},
		"max":   {usage: "max(list) or max(a, b, …)", params: []kindSet{scalars | lists}, variadic: true, takesNull: true, result: extremeType, check: checkExtreme, run: extreme(1)},
		"sum":   {usage: "sum(list) or sum(list, .field)", params: predicate, optional: 1, takesNull: true, result: totalType, check: checkTotal, run: sumItems, each: sumEach},
		"avg":   {usage: "avg(list) or avg(map(list, .field))", params: list, result: averageType, check: checkTotal, run: average},
		"count": {usage: "count(list) or count(list, condition)", params: predicate, optional: 1, takesNull: true, result: always(wholeType), run: countItems, each: countEach, takesCondition: true},

		"any":     {usage: "any(list, condition)", params: predicate, takesNull: true, result: always(Bool), each: quantifier(true, true), takesCondition: true},
		"all":     {usage: "all(list, condition)", params: predicate, takesNull: true, result: always(Bool), each: quantifier(false, false), takesCondition: true},
		"none":    {usage: "none(list, condition)", params: predicate, takesNull: true, result: always(Bool), each: quantifier(true, false), takesCondition: true},
		"filter":  {usage: "filter(list, condition)", params: predicate, result: sameList, each: filter, takesCondition: true},
		"map":     {usage: "map(list, expression)", params: predicate, result: func(args []*node) Type { return ListOf(args[1].typ) }, each: mapEach},
		"groupBy": {usage: "groupBy(list, key)", params: predicate, result: func(args []*node) Type { return mapOf(sameList(args)) }, each: groupBy},
		"sortBy":  {usage: `sortBy(list, key) or sortBy(list, key, "desc")`, params: []kindSet{lists, anything, texts}, optional: 1, result: sameList, check: checkDirection(2), each: sortBy},

		"sort":   {usage: `sort(list) or sort(list, "desc")`, params: []kindSet{lists, texts}, optional: 1, result: sameList, check: checkDirection(1), run: sortItems},
		"concat": {usage: "concat(list, list, …)", params: []kindSet{lists | scalars}, variadic: true, takesNull: true, result: concatType, check: checkConcat, run: concat},
		"keys":   {usage: "keys(map)", params: []kindSet{maps}, result: keysType, run: entryParts(func(e change.Entry) change.Value { return e.Key })},
		"values": {usage: "values(map)", params: []kindSet{maps}, result: valuesType, run: entryParts(func(e change.Entry) change.Value { return e.Value })},
		"uniq":   {usage: "uniq(list)", params: list, result: sameList, run: uniq},
		"first":  {usage: "first(list)", params: list, result: itemOfFirst, run: itemAt(0)},
		"last":   {usage: "last(list)", params: list, result: itemOfFirst, run: itemAt(-1)},

		"point":       {usage: "point(x, y)", params: []kindSet{numbers, numbers}, result: always(mapOf(Dynamic)), run: makePoint},
		"distance":    {usage: "distance(point, point)", params: points, result: always(Number), check: distanceCall(planarDistance)},
		"geoDistance": {usage: "geoDistance(point, point)", params: points, result: always(Number), check: distanceCall(sphereDistance)},
	}
}

type runner = func(f *Frame, args []change.Value) (change.Value, error)

func always(t Type) func([]*node) Type  { return func([]*node) Type { return t } }
func sameList(args []*node) Type        { return ListOf(args[0].typ.Element()) }
func itemOfFirst(args []*node) Type     { return args[0].typ.Element() }
func valuesType(args []*node) Type      { return ListOf(args[0].typ.valueType()) }
func quantityOfFirst(args []*node) Type { return sumType(args[0].typ) }

// quantity is the type of arithmetic on a t, which is a number or a duration.
func quantity(t Type) Type {
	if t.isDynamicOrNull() {
		return Dynamic
	}
	return typeOfKind(t.kind)
}

// sumType is quantity where the arithmetic adds no decimals.
func sumType(t Type) Type { return quantity(t).with(t.digits.summed()) }

func keysType(args []*node) Type {
	if args[0].typ.shape == openShape { // groupBy's keys are of any kind
		return ListOf(Dynamic)
	}
	return ListOf(Text)
}

func onFirst(operate func(change.Value) (change.Value, error)) runner {
	return func(f *Frame, args []change.Value) (change.Value, error) {
		if err := f.chargeOperands(args[0], change.Value{}); err != nil {
			return change.Value{}, err
		}
		return operate(args[0])
	}
}

func abs(v change.Value) (change.Value, error) {
	zero := change.IntValue(0)
	if v.Kind() == change.DurationKind {
		zero = change.DurationValue(0)
	}
	if change.Compare(v, zero) <= 0 {
		return negate(v)
	}
	return trimZeros(v)
}

func round(f *Frame, args []change.Value) (change.Value, error) {
	decimals, err := 0, f.chargeOperands(args[0], change.Value{})
	if len(args) > 1 && err == nil {
		decimals, err = wholeNumber(args[1])
	}
	if err != nil {
		return change.Value{}, err
	}
	return change.Round(args[0], decimals)
}

// checkConversion reports a constant that cannot be converted.
func checkConversion(c *compiler, n *node) {
	if arg := n.args[0]; !arg.value.IsNull() && functions[n.name].params[0].has(arg.value.Kind()) {
		if _, err := functions[n.name].run(c.folding, []change.Value{arg.value}); err != nil {
			c.errorf(arg.at, "%v", err)
		}
	}
}

func toText(f *Frame, args []change.Value) (change.Value, error) {
	if args[0].Kind() == change.TextKind {
		return args[0], nil
	}
	if err := f.reserve(args[0].Size(maxBuiltBytes), 1); err != nil {
		return change.Value{}, err
	}
	f.noteCell(args[0])
	return change.TextValue(args[0].String()), nil
}

var nonFinite = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func toNumber(f *Frame, args []change.Value) (change.Value, error) {
	switch v := args[0]; {
	case v.IsNumber():
		f.noteCell(v)
		return trimZeros(v)
	case v.Bool():
		return change.IntValue(1), nil
	case v.Kind() == change.BoolKind:
		return change.IntValue(0), nil
	case v.Kind() != change.TextKind:
		return v.Seconds(), nil
	}
	f.spent.effort += len(args[0].Text()) / scannedPerUnit
	text := strings.TrimSpace(args[0].Text())
	if number, ok := change.ParseNumber(text); ok {
		f.noteCell(number)
		return trimZeros(number)
	}
	if float, ok := nonFinite[text]; ok {
		return change.FloatValue(float), nil
	}
	return change.Value{}, fmt.Errorf("%q is not a number", abbreviate(text))
}

// toTemporal reads text, and numbers as seconds.
func toTemporal(kind change.Kind) runner {
	return func(f *Frame, args []change.Value) (change.Value, error) {
		switch v := args[0]; {
		case v.IsNumber():
			f.spent.effort += 16
			return change.FromSeconds(kind, v)
		case v.Kind() == change.TimeKind:
			return change.TimeValue(v.Time()), nil
		case v.Kind() != change.TextKind:
			return change.FromSeconds(kind, v.Seconds())
		}
		if v, ok := f.parseAs(kind, args[0].Text()); ok {
			return v, nil
		}
		return change.Value{}, parseError(kind, args[0].Text())
	}
}
