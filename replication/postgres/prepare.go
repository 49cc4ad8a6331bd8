package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/replication"
)

// preparation is one call of Prepare.
type preparation struct {
	*script
	*survey
	source     *source
	savedNotes string // the publication's notes, as the server has them
}

func (s *source) Prepare(ctx context.Context, tables []change.TableName, options replication.PrepareOptions) ([]string, error) {
	return s.prepare(ctx, newSurvey(tables, replication.Needs{}), options)
}

func (s *source) prepare(ctx context.Context, v *survey, options replication.PrepareOptions) ([]string, error) {
	run, err := s.openScript(ctx, options.DryRun)
	if err != nil {
		return nil, err
	}
	defer run.close()
	p := &preparation{script: run, survey: v, source: s}
	surveying, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	if err := s.survey(surveying, run.conn, v); err != nil {
		return nil, err
	}
	if err := p.refuse(options); err != nil {
		return nil, err
	}
	err = p.prepare(ctx, options.AlterTables)
	if options.DryRun && p.slot == nil {
		run.statements = append(run.statements, s.createSlotSQL(p.server.Version))
	}
	if err == nil && p.slot != nil && p.slot.lacksFailover && !p.slot.lost {
		err = p.upgradeSlot(ctx)
	}
	if options.DryRun && err == nil {
		err = s.checkSender(ctx) // the statements would not fix that
	}
	return run.statements, err
}

// refuse returns what stands in the way, before anything is changed.
func (p *preparation) refuse(options replication.PrepareOptions) error {
	v := *p.survey
	if options.DryRun && v.publication != nil {
		// The statements may be for an administrator to run.
		publication := *v.publication
		publication.owned, v.publication, v.server.MayCreate = true, &publication, true
		v.setParts(slices.Clone(v.parts))
		for i := range v.parts {
			v.parts[i].owned = true
		}
	}
	if err := joinProblems(p.source.checkSurvey(&v), replication.Blocking); err != nil || options.AlterTables {
		return err
	}
	var found findings
	for i := range p.parts {
		before := len(found)
		checkPart(&found, p.survey, &p.parts[i])
		found[before:].concern(p.parts[i].root)
	}
	return joinProblems(found, replication.NeedsSetup)
}

// prepare gives a table its replica identity before publishing it. The other order would make the application's updates fail.
func (p *preparation) prepare(ctx context.Context, isSetup bool) error {
	s, notes := p.source, &p.publication.notes
	p.savedNotes = notes.String()
	p.forgetReplaced()
	if err := p.forgetDropped(ctx); err != nil {
		return err
	}
	var lapsed []change.TableName
	for _, table := range p.tables {
		if p.publication.lapsed(table) || !p.publication.exists && p.slot != nil {
			lapsed = append(lapsed, table)
		}
	}
	unwanted, err := p.unwanted(ctx, isSetup)
	if err != nil {
		return err
	}

	// The notes are saved before the changes that they record. They are the publication's comment, so it is created first, empty.
	if !p.publication.exists {
		p.run(ctx, s.createPublicationSQL(p.server.Version))
	}
	if isSetup {
		p.prepareIdentityTrigger(ctx)
	}
	p.noteLapses(ctx, lapsed)
	p.noteWithdrawals(unwanted)
	if err := p.giveIdentities(ctx); err != nil {
		return err
	}
	if p.publication.exists && !p.publication.hasOurOptions {
		p.run(ctx, s.resetPublicationSQL(p.server.Version))
	}
	for _, table := range unwanted {
		if p.publication.member(table) != nil {
			p.run(ctx, s.unpublishSQL(table))
		}
	}
	var fresh []change.TableName
	hasLapsed := setOf(lapsed)
	for _, table := range p.tables {
		now := p.publication.member(table)
		if now != nil && now.Filtered {
			p.run(ctx, s.unpublishSQL(table))
		}
		if now == nil || now.Filtered {
			p.publish(ctx, p.byRoot[table][0])
		}
		// A table that the notes lack was added by a call that was interrupted, or by a person.
		if now == nil || now.Filtered || hasLapsed[table] || notes.published(table) == nil && p.publication.owned {
			fresh = append(fresh, table)
		}
	}
	if p.err != nil || p.dryRun || fresh == nil {
		return p.err
	}
	if err := p.waitOutWriters(ctx, fresh); err != nil {
		return err
	}
	p.noteLapses(ctx, lapsed)
	return p.noteEntries(ctx, fresh)
}

// giveIdentities saves the notes first.
func (p *preparation) giveIdentities(ctx context.Context) error {
	var partitioned []change.TableName
	p.noteIdentities(p.parts)
	p.saveNotes(ctx)
	for i, part := range p.parts {
		if part.needsIdentity() {
			p.runOn(ctx, &p.parts[i], fullIdentitySQL(part.name))
		}
		if part.needsIdentity() && part.kind == "p" {
			partitioned = append(partitioned, part.name)
		}
	}
	if p.err != nil || p.dryRun || partitioned == nil {
		return p.err
	}
	// The event trigger sees to a new partition once its root has the identity. Some may have come before that.
	late, err := readParts(ctx, p.conn, partitioned)
	p.noteIdentities(late)
	p.saveNotes(ctx)
	for i, part := range late {
		if part.needsIdentity() {
			p.runOn(ctx, &late[i], fullIdentitySQL(part.name))
		}
	}
	return err
}

// unwanted lists the tables to take out of the publication. It lists none that a running daemon may be watching,
// unless it is that daemon which finds it Unwatchable, or the application's updates are at stake.
func (p *preparation) unwanted(ctx context.Context, isSetup bool) (tables []change.TableName, err error) {
	running, err := p.source.daemonMayRun(ctx, p.conn)
	if err != nil {
		return nil, err
	}
	unwatchable, err := p.unwatchable(ctx)
	if err != nil {
		return nil, err
	}
	var ancestors []change.TableName
	for _, part := range p.parts {
		ancestors = append(ancestors, part.ancestors...)
	}
	isAncestor, listed := setOf(ancestors), map[change.TableName]bool{}
	consider := func(table change.TableName) {
		switch hides := isAncestor[table]; {
		case p.watched[table], listed[table]:
		case hides && running:
			err = problem(replication.Blocking, "stop ecad, then run ecad setup", "%s hides a watched partition, and a running ecad may be watching it", table)
		case hides, p.publication.owned && (isSetup && !running || slices.Contains(unwatchable, table)):
			tables, listed[table] = append(tables, table), true
		}
	}
	for _, published := range p.publication.members {
		consider(published.TableName)
	}
	for _, entry := range p.publication.notes.Published {
		consider(entry.table())
	}
	return tables, err
}

func setOf(tables []change.TableName) map[change.TableName]bool {
	set := make(map[change.TableName]bool, len(tables))
	for _, table := range tables {
		set[table] = true
	}
	return set
}

func (p *preparation) noteIdentities(parts []part) {
	var altered []alteredTable
	isAltered := map[change.TableName]bool{}
	for _, part := range parts {
		if part.needsIdentity() && !isAltered[part.name] {
			isAltered[part.name] = true
			altered = append(altered, alteredTable{notedName: notedName(part.name), Identity: part.identity, Index: part.identityIndex})
		}
	}
	notes := &p.publication.notes
	notes.Altered = append(slices.DeleteFunc(notes.Altered, func(entry alteredTable) bool { return isAltered[entry.table()] }), altered...)
}

// noteLapses records that writes are missing, so that the next stream reports a gap although the publication is repaired by then.
func (p *preparation) noteLapses(ctx context.Context, tables []change.TableName) {
	if p.err != nil || tables == nil {
		return
	}
	var end logEnd
	end, p.err = readLogEnd(ctx, p.conn)
	for _, table := range tables {
		p.publication.notes.entry(table).LapseEnd = end.inserted
	}
}

func (p *preparation) noteEntries(ctx context.Context, tables []change.TableName) error {
	now, err := p.source.readPublication(ctx, p.conn)
	if err != nil {
		return errors.Join(p.err, err)
	}
	for _, table := range tables {
		if published := now.member(table); published != nil {
			entry := p.publication.notes.entry(table)
			entry.Entry, entry.OID = published.Entry, p.Matched[table]
		}
	}
	if p.slot != nil && p.err == nil {
		var end logEnd
		end, p.err = readLogEnd(ctx, p.conn)
		p.publication.notes.Since = end.inserted
	}
	p.saveNotes(ctx)
	return p.err
}

func (p *preparation) saveNotes(ctx context.Context) {
	if notes := &p.publication.notes; notes.String() != p.savedNotes && (p.publication.owned || p.dryRun) {
		p.run(ctx, p.source.notesSQL(notes))
		p.savedNotes = notes.String()
	}
}

// waitOutWriters waits for the transactions that wrote to these tables before they were published: those writes will
// never be sent. It polls, since asking for a lock would make the application's new writers queue behind us.
func (p *preparation) waitOutWriters(ctx context.Context, tables []change.TableName) error {
	var oids []uint32
	for _, table := range tables {
		for _, part := range p.byRoot[table] {
			oids = append(oids, part.oid)
		}
	}
	var writers []string // nil means any
	notice := time.Now().Add(noticeDelay)
	delay := backoff.Policy{First: pollInterval, Max: time.Second}
	for polls := 1; ; polls++ {
		var processes []int32
		err := p.conn.QueryRow(ctx, `
			select array_agg(distinct virtualtransaction), array_agg(distinct pid) filter (where pid is not null) from pg_locks
			where locktype = 'relation' and granted and mode in ('RowExclusiveLock', 'AccessExclusiveLock') and relation = any ($1)
				and database = (select oid from pg_database where datname = current_database())
				and ($2::text[] is null or virtualtransaction = any ($2))`, oids, writers).Scan(&writers, &processes)
		if err != nil || len(writers) == 0 {
			return err
		}
		if time.Now().After(notice) {
			p.source.log.Warn("waiting for transactions that wrote to a table before it was published: see pg_stat_activity and pg_prepared_xacts",
				"tables", fmt.Sprint(tables), "pids", processes)
			notice = time.Now().Add(time.Minute)
		}
		if !backoff.Sleep(ctx, delay.After(polls)) {
			return context.Cause(ctx)
		}
	}
}
