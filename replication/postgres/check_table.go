package postgres

import (
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// firstUserOID is the lowest OID that initdb does not use.
const firstUserOID = 16384

var unwatchableKinds = map[string]string{"v": "a view", "m": "a materialized view", "f": "a foreign table"}

func (s *source) checkTable(found *findings, v *survey, table change.TableName) {
	parts := v.byRoot[table]
	if parts == nil {
		found.add(replication.Blocking, "create it, or correct its name in the config", "the table %s does not exist", table)
		return
	}
	root := parts[0]
	switch {
	case unwatchableKinds[root.kind] != "":
		found.add(replication.Blocking, "watch the tables that it reads", "%s is %s, whose changes Postgres does not log", table, unwatchableKinds[root.kind])
		return
	case root.kind != "r" && root.kind != "p", root.oid < firstUserOID:
		found.add(replication.Blocking, "watch a table of your own", "%s is not a table that Postgres can publish", table)
		return
	}
	for _, p := range parts {
		checkPart(found, v, p)
	}
	checkRelatives(found, v, root)
	s.checkMembership(found, v, root)

	role, unreadable := quoteName(v.server.Role), replication.Warning
	if _, matched := v.Matched[table]; matched {
		checkMatched(found, v, root)
		if root.keysOnly { // a copy that cannot be taken would hold up every other table's
			unreadable = replication.Blocking
		}
	}
	if !root.readable {
		found.add(unreadable, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s;", quoteName(table.Schema), role, quoteTable(table)),
			"the role %s may not read %s, which a backfill or a copy needs", v.server.Role, table)
	} else if root.filtered {
		found.add(unreadable, "ALTER ROLE "+role+" BYPASSRLS;",
			"row security hides rows of %s from the role %s, so a backfill or a copy would fail", table, v.server.Role)
	}
}

// checkRelatives finds the tables under whose names this one's changes are logged.
func checkRelatives(found *findings, v *survey, root *part) {
	for _, ancestor := range root.ancestors {
		if v.watched[ancestor] {
			found.add(replication.Blocking, fmt.Sprintf("watch only %s, and pick the partition's rows with when", ancestor),
				"%s is a partition of %s, under whose name Postgres reports its changes", root.name, ancestor)
		}
	}
	if at := slices.IndexFunc(root.descendants, func(descendant change.TableName) bool { return !v.watched[descendant] }); at >= 0 {
		found.add(replication.Warning, "watch each of them by its own name, or make them partitions",
			"writes to the tables that inherit from %s, such as %s, are not writes to it, and fire none of its rules", root.name, root.descendants[at])
	}
	if v.extensions.citusTranslates && slices.Contains(v.extensions.distributed, root.oid) {
		found.add(replication.Warning, "run one ecad for each node that holds shards",
			"%s is a Citus table, and ecad sees only the changes to the shards on this node", root.name)
	}
}

func checkPart(found *findings, v *survey, p *part) {
	subject := p.subject()
	switch unlogged := v.extensions.unloggedWrites(p); {
	case unlogged != nil:
		*found = append(*found, unlogged)
	case p.keysOnly:
		checkLoggedKey(found, v.byRoot[p.root][0], p)
	case len(p.virtual) > 0 && p.isRoot() && !p.needsIdentity():
		found.add(replication.Blocking, "drop the column, and add it as GENERATED ALWAYS AS (…) STORED or in a view; or set old_rows: copy for the table, and: "+defaultIdentitySQL(p.name)+";",
			"%s has the virtual generated column %s: while it is published with REPLICA IDENTITY FULL, Postgres rejects the application's updates and deletes", subject, strings.Join(p.virtual, ", "))
	case len(p.virtual) > 0 && p.isRoot():
		found.add(replication.Blocking, "set old_rows: copy for the table; or make the column GENERATED ALWAYS AS (…) STORED, or move it to a view",
			"%s has the virtual generated column %s: published with REPLICA IDENTITY FULL, it would reject every update", subject, strings.Join(p.virtual, ", "))
	case p.needsIdentity():
		found.addFixable(p.owned, p.owner, fullIdentitySQL(p.name), "%s does not have REPLICA IDENTITY FULL, so its old rows are not logged", subject)
	}
	if p.keysOnly && p.identity != string(identityFull) { // only a full identity conflicts with another publication
		return
	}
	for _, other := range v.conflicting[p.oid] {
		remedy := "ALTER PUBLICATION " + quoteName(other.Publication) + " SET (publish_generated_columns = stored);"
		if other.ColumnList {
			remedy = "publish the table without a column list in " + quoteName(other.Publication)
		}
		if p.needsIdentity() {
			found.add(replication.Blocking, remedy,
				"the publication %q leaves out columns of %s: with REPLICA IDENTITY FULL, it would reject every update", other.Publication, subject)
		} else { // refusing to run would not help
			found.add(replication.Warning, remedy,
				"the publication %q leaves out columns of %s, which has REPLICA IDENTITY FULL, so Postgres rejects the application's updates and deletes", other.Publication, subject)
		}
	}
}

func (s *source) checkMembership(found *findings, v *survey, root *part) {
	p, table := v.publication, root.name
	for _, ancestor := range root.ancestors {
		if !v.watched[ancestor] && p.member(ancestor) != nil {
			found.addFixable(p.owned, p.owner, s.unpublishSQL(ancestor), "%s is a partition of %s, which is still published and hides it", table, ancestor)
		}
	}
	owned, owner := root.owned && p.owned, root.owner
	if !p.owned {
		owner = p.owner
	}
	switch now := p.member(table); {
	case p.broad:
	case now == nil && p.lapsed(table):
		found.addFixable(owned, owner, s.publishSQL(table), "the table %s has left the publication %q: it was dropped and recreated, or removed", table, s.name)
	case now == nil:
		found.addFixable(owned, owner, s.publishOrReturnSQL(&p.notes, root), "the table %s is not in the publication %q", table, s.name)
		(*found)[len(*found)-1].Withdrawn = slices.Contains(p.notes.Withdrawn, root.oid)
	case now.Filtered:
		found.addFixable(owned, owner, s.unpublishSQL(table)+"; "+s.publishSQL(table), "the publication %q has a row filter or a column list for %s", s.name, table)
	case p.hasOurOptions && p.lapsed(table):
		severity, remedy := replication.NeedsSetup, "run ecad setup"
		if !p.owned {
			severity, remedy = replication.Blocking, "run ecad setup as "+p.owner
		}
		found.add(severity, remedy, "the table %s left the publication %q and was added again", table, s.name)
		(*found)[len(*found)-1].NeedsOwner = !p.owned
	}
}
