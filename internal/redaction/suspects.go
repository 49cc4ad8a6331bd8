package redaction

import "slices"

// carried returns the secret columns of a new shape with these names. It is for changes that no logged statement
// explains, so it goes by column names and order alone. With replaced, the shape is another table's, and any new column
// may hold the values of any old one.
func (t table) carried(names []string, replaced bool) (secrets []secretColumn) {
	for _, secret := range t.allSecrets() {
		if slices.Contains(names, secret.Column) && (secret.Column != secret.From || !slices.Contains(t.Redact, secret.Column)) {
			secrets = merged(secrets, []secretColumn{secret})
		}
		for _, name := range t.suspects(secret.Column, names, replaced) {
			secrets = merged(secrets, []secretColumn{{name, origin{From: secret.From, Suspect: true}}})
		}
	}
	return secrets
}

// suspects returns the other columns that may hold what the secret one held.
func (t table) suspects(secret string, names []string, replaced bool) (found []string) {
	before := merged(t.Columns, t.Added)
	was, is := slices.Index(before, secret), slices.Index(names, secret)
	if was < 0 || len(t.Columns) == 0 {
		return nil
	}
	isNew := func(name string) bool {
		return !slices.Contains(t.Columns, name) && (is < 0 || !slices.Contains(t.Added, name))
	}
	// crossed reports whether two columns are in the opposite order in the two shapes, as they would be after swapping names.
	crossed := func(a, b string) bool {
		oldA, oldB, newA, newB := slices.Index(before, a), slices.Index(before, b), slices.Index(names, a), slices.Index(names, b)
		return !t.Altered && min(oldA, oldB, newA, newB) >= 0 && oldA < oldB != (newA < newB)
	}
	place := 0
	for _, earlier := range before[:was] {
		if at := slices.Index(names, earlier); at >= 0 {
			place = at + 1
		}
	}
	for _, name := range names[place:] {
		moved := is < 0 && slices.ContainsFunc(names, func(other string) bool { return crossed(name, other) })
		if !isNew(name) && !moved {
			break
		}
		found = append(found, name)
	}
	anywhere := replaced || is < 0 && found == nil
	return merged(found, without(names, func(name string) bool { return !crossed(secret, name) && (!anywhere || !isNew(name)) }))
}
