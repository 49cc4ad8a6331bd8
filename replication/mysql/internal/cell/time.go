package cell

import "time"

// temporal is any of MySQL's dates and times. It need not be a valid date, nor a time within one day.
type temporal struct {
	negative                    bool
	year, month, day            uint64
	hour, minute, second, micro uint64
}

// TemporalSize returns the bytes of a TIME, DATETIME or TIMESTAMP with that many digits of fraction.
func TemporalSize(t Type, scale int) int {
	fraction := (scale + 1) / 2
	switch t {
	case Time:
		return 3 + fraction
	case Timestamp:
		return 4 + fraction
	}
	return 5 + fraction
}

func (f *Format) loggedTemporal(raw []byte) temporal {
	if f.Type == Date {
		n := LittleEndian(raw)
		return temporal{year: n >> 9, month: n >> 5 & 15, day: n & 31}
	}
	fractionSize := (f.Scale + 1) / 2
	n, negative := bigEndian(raw), false
	if f.Type != Timestamp { // biased, so that the bytes sort
		n -= 1 << (8*len(raw) - 1)
		if int64(n) < 0 {
			n, negative = -n, true
		}
	}
	whole, micro := n>>(8*fractionSize), n&(1<<(8*fractionSize)-1)*powerOfTen[6-2*fractionSize]
	switch {
	case f.Type != Timestamp:
		return unpackTemporal(f.Type, whole, micro, negative)
	case n == 0:
		return temporal{}
	}
	year, month, day := time.Unix(int64(whole), 0).UTC().Date()
	return temporal{year: uint64(year), month: uint64(month), day: uint64(day),
		hour: whole / 3600 % 24, minute: whole / 60 % 60, second: whole % 60, micro: micro}
}

func unpackTemporal(t Type, whole, micro uint64, negative bool) temporal {
	m := temporal{negative: negative, hour: whole >> 12, minute: whole >> 6 & 63, second: whole & 63, micro: micro}
	if t != Time {
		m.year, m.month, m.day, m.hour = whole>>22/13, whole>>22%13, whole>>17&31, m.hour&31
	}
	return m
}

// parseTemporal reads the server's text, or a cell.
func parseTemporal(t Type, text []byte) temporal {
	m := temporal{negative: len(text) > 0 && text[0] == '-'}
	if m.negative {
		text = text[1:]
	}
	next := func() (n uint64, digits int) {
		for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
			n = n*10 + uint64(text[digits]-'0')
		}
		text = text[min(digits+1, len(text)):]
		return n, digits
	}
	if t != Time {
		m.year, _ = next()
		m.month, _ = next()
		m.day, _ = next()
	}
	m.hour, _ = next()
	m.minute, _ = next()
	m.second, _ = next()
	fraction, digits := next()
	m.micro = fraction * powerOfTen[max(0, 6-digits)]
	return m
}

func (m *temporal) isOrdinary(t Type) bool {
	switch {
	case t == Time:
		return !m.negative && m.hour < 24
	case m.month == 0 || m.month > 12 || m.day == 0:
		return false
	}
	return m.day <= 28 || time.Date(int(m.year), time.Month(m.month), int(m.day), 0, 0, 0, 0, time.UTC).Day() == int(m.day)
}

// append writes the cell: in ISO 8601 if that can express the value, else as the server prints it.
func (m *temporal) append(dst []byte, t Type, scale int) []byte {
	if t == Date || !m.isOrdinary(t) {
		return m.appendText(dst, t, ' ', scale)
	}
	for scale > 0 && m.micro%powerOfTen[7-scale] == 0 {
		scale--
	}
	dst = m.appendText(dst, t, 'T', scale)
	if t == Timestamp {
		return append(dst, 'Z')
	}
	return dst
}

func (m *temporal) appendText(dst []byte, t Type, separator byte, scale int) []byte {
	if m.negative {
		dst = append(dst, '-')
	}
	if t != Time {
		dst = appendPair(appendPair(dst, m.year/100), m.year)
		dst = appendPair(append(appendPair(append(dst, '-'), m.month), '-'), m.day)
		if t == Date {
			return dst
		}
		dst = append(dst, separator)
	}
	if m.hour >= 100 {
		dst = append(dst, byte('0'+m.hour/100%10))
	}
	dst = appendPair(append(appendPair(append(appendPair(dst, m.hour), ':'), m.minute), ':'), m.second)
	if scale == 0 {
		return dst
	}
	return appendPadded(append(dst, '.'), m.micro/powerOfTen[6-scale], scale)
}

func appendPair(dst []byte, n uint64) []byte { return append(dst, byte('0'+n/10%10), byte('0'+n%10)) }
