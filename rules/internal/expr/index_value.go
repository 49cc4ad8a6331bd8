package expr

import "ecad/change"

// IndexValue normalises a value for a hash index: any two that == finds equal, whatever their types, become
// change.Equal. So may two that it does not, so test what the index finds.
func IndexValue(v change.Value) change.Value {
	switch v.Kind() {
	case change.TextKind, change.BytesKind:
		for _, kind := range [...]change.Kind{change.TimeKind, change.TimeOfDayKind, change.DurationKind} {
			if read, ok := ParseAs(kind, v.Text()); ok {
				return read.Seconds()
			}
		}
		return change.TextValue(v.Text())
	case change.TimeKind, change.TimeOfDayKind, change.DurationKind:
		return v.Seconds()
	case change.ListKind:
		items := make([]change.Value, 0, v.Len())
		for item := range v.All() {
			items = append(items, IndexValue(item))
		}
		return change.ListValue(items)
	}
	return v
}
