package change

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	nanosPerSecond = int64(time.Second)
	secondsPerDay  = 24 * 60 * 60
	firstSecond    = -62167219200 // 0000-01-01T00:00:00Z
	lastSecond     = 253402300799 // 9999-12-31T23:59:59Z
	// maxSeconds, about 30 million years, keeps sums of seconds far from overflow.
	maxSeconds = 1e15
)

var (
	errTimeRange     = errors.New("the time is outside the years 0 to 9999")
	errDurationRange = errors.New("the duration is too long")
)

func secondsValue(kind Kind, seconds, nanos int64) Value {
	seconds, nanos = seconds+nanos/nanosPerSecond, nanos%nanosPerSecond
	if nanos < 0 {
		seconds, nanos = seconds-1, nanos+nanosPerSecond
	}
	return Value{tag: tag{kind: kind, small: int32(nanos)}, n: seconds}
}

// Time returns a time in UTC, and the zero time for any other kind.
func (v Value) Time() time.Time {
	if v.kind != TimeKind {
		return time.Time{}
	}
	return time.Unix(v.n, int64(v.small)).UTC()
}

// Duration returns a duration, and false for any other kind or beyond time.Duration's 292 years.
func (v Value) Duration() (time.Duration, bool) {
	if v.kind != DurationKind || max(v.n, -v.n) >= math.MaxInt64/nanosPerSecond {
		return 0, false
	}
	return time.Duration(v.n*nanosPerSecond + int64(v.small)), true
}

// Seconds returns the exact number of seconds in a duration, since midnight, or since the Unix epoch. It is null
// for any other kind.
func (v Value) Seconds() Value {
	if v.kind != TimeKind && v.kind != TimeOfDayKind && v.kind != DurationKind {
		return Value{}
	}
	sum, _ := Add(IntValue(v.n), smallValue(int64(v.small), 9)) // too few digits to fail
	return sum
}

// FromSeconds is the inverse of Seconds, to the nearest nanosecond. A time of day wraps at midnight.
func FromSeconds(kind Kind, seconds Value) (Value, error) {
	if kind != TimeKind && kind != TimeOfDayKind && kind != DurationKind {
		return Value{}, errors.New(kind.String() + " is not measured in seconds")
	}
	if f := seconds.Float(); !(math.Abs(f) <= maxSeconds) {
		if kind == TimeKind {
			return Value{}, errTimeRange
		}
		return Value{}, errDurationRange
	}
	rounded, err := Round(seconds.exact(), 9)
	if err != nil {
		return Value{}, err
	}
	whole := rounded.decimal().Truncate(0)
	v := secondsValue(kind, whole.IntPart(), rounded.decimal().Sub(whole).Shift(9).IntPart())
	return v.inRange()
}

func (v Value) inRange() (Value, error) {
	switch {
	case v.kind == TimeOfDayKind:
		v.n = (v.n%secondsPerDay + secondsPerDay) % secondsPerDay
	case v.kind == TimeKind && (v.n < firstSecond || v.n > lastSecond):
		return Value{}, errTimeRange
	case max(v.n, -v.n) > maxSeconds:
		return Value{}, errDurationRange
	}
	return v, nil
}

// shift adds or subtracts two values that are measured in seconds.
func shift(result Kind, a, b Value, sign int64) (Value, error) {
	return secondsValue(result, a.n+sign*b.n, int64(a.small)+sign*int64(b.small)).inRange()
}

// parseTimeCell reads only the form that the column's kind prescribes, so the value prints as the cell does.
func parseTimeCell(kind ColumnKind, text string) (Value, bool) {
	day, rest, ok := cutDate(text)
	if !ok {
		return Value{}, false
	}
	if kind == DateColumn {
		return Value{tag: tag{kind: TimeKind, form: dateForm}, n: day}, rest == ""
	}
	if !strings.HasPrefix(rest, "T") {
		return Value{}, false
	}
	clock, rest, ok := cutClock(rest[1:])
	v := secondsValue(TimeKind, day+clock.n, int64(clock.small))
	if kind == DateTimeColumn {
		v.form = dateTimeForm
		return v, ok && rest == ""
	}
	return v, ok && rest == "Z"
}

// ParseTime reads an ISO 8601 date, or a date and a time, as an instant. Without a zone it is UTC.
func ParseTime(text string) (Value, bool) {
	day, rest, ok := cutDate(text)
	if !ok || rest == "" {
		return secondsValue(TimeKind, day, 0), ok
	}
	if rest[0] != 'T' && rest[0] != 't' && rest[0] != ' ' {
		return Value{}, false
	}
	clock, rest, ok := cutClock(rest[1:])
	offset, zoned := parseZone(strings.TrimPrefix(rest, " "))
	v, err := secondsValue(TimeKind, day+clock.n-offset, int64(clock.small)).inRange()
	return v, ok && zoned && err == nil
}

// ParseTimeOfDay reads hh:mm, with optional seconds and fraction, up to 24:00.
func ParseTimeOfDay(text string) (Value, bool) {
	clock, rest, ok := cutClock(text)
	return clock, ok && rest == ""
}

// digitsAt returns the number in text[from:to], or -1.
func digitsAt(text string, from, to int) int {
	if to > len(text) {
		return -1
	}
	n := 0
	for i := from; i < to; i++ {
		if !isDigit(text[i]) {
			return -1
		}
		n = n*10 + int(text[i]-'0')
	}
	return n
}

func cutDate(text string) (midnight int64, rest string, ok bool) {
	year, month, day := digitsAt(text, 0, 4), digitsAt(text, 5, 7), digitsAt(text, 8, 10)
	if year < 0 || month < 1 || month > 12 || day < 1 || text[4] != '-' || text[7] != '-' {
		return 0, "", false
	}
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t.Unix(), text[10:], day <= 28 || t.Day() == day
}

func cutClock(text string) (clock Value, rest string, ok bool) {
	hour, minute, second, nanos := digitsAt(text, 0, 2), digitsAt(text, 3, 5), 0, int64(0)
	if hour < 0 || minute < 0 || minute > 59 || text[2] != ':' {
		return Value{}, "", false
	}
	rest = text[5:]
	if strings.HasPrefix(rest, ":") {
		second = digitsAt(rest, 1, 3)
		if second < 0 || second > 59 {
			return Value{}, "", false
		}
		rest = rest[3:]
		if len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
			rest = rest[1:]
			for unit := nanosPerSecond / 10; rest != "" && isDigit(rest[0]); unit /= 10 {
				nanos += int64(rest[0]-'0') * unit
				rest = rest[1:]
			}
		}
	}
	clock = secondsValue(TimeOfDayKind, int64(hour*3600+minute*60+second), nanos)
	return clock, rest, clock.n < secondsPerDay || clock.n == secondsPerDay && nanos == 0
}

func parseZone(text string) (offset int64, ok bool) {
	if text == "" || text == "Z" || text == "z" || text == "UTC" {
		return 0, true
	}
	hour, minute := digitsAt(text, 1, 3), -1
	switch {
	case len(text) == len("+01"):
		minute = 0
	case len(text) == len("+0100"), len(text) == len("+01:00") && text[3] == ':':
		minute = digitsAt(text, len(text)-2, len(text))
	}
	offset = int64(hour*3600 + minute*60)
	if text[0] == '-' {
		offset = -offset
	}
	return offset, (text[0] == '+' || text[0] == '-') && hour >= 0 && hour < 24 && minute >= 0 && minute < 60
}

func (v Value) appendTime(dst []byte) []byte {
	t := time.Unix(v.n, int64(v.small)).UTC()
	switch {
	case v.kind == TimeOfDayKind && v.n == secondsPerDay:
		return append(dst, "24:00:00"...)
	case v.kind == TimeOfDayKind:
		return t.AppendFormat(dst, "15:04:05.999999999")
	case v.form == dateForm:
		return t.AppendFormat(dst, time.DateOnly)
	}
	dst = t.AppendFormat(dst, time.RFC3339Nano)
	if v.form == dateTimeForm {
		return dst[:len(dst)-len("Z")]
	}
	return dst
}

// appendDuration writes Go's form, also beyond time.Duration's range.
func (v Value) appendDuration(dst []byte) []byte {
	if d, ok := v.Duration(); ok {
		return append(dst, d.String()...)
	}
	if v.n < 0 {
		dst, v = append(dst, '-'), secondsValue(DurationKind, -v.n, -int64(v.small))
	}
	withinHour := time.Duration(v.n%3600*nanosPerSecond + int64(v.small))
	return append(strconv.AppendInt(dst, v.n/3600, 10), (time.Hour + withinHour).String()[len("1"):]...)
}
