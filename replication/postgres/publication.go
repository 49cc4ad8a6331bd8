package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"ecad/change"
)

// publication is ecad's publication, as the catalog has it now.
type publication struct {
	exists        bool
	owned         bool // we may alter it
	owner         string
	broad         bool // of all tables or of whole schemas, so someone else's
	hasOurOptions bool // has the options that we give it
	members       []member
	byName        map[change.TableName]*member
	notes         publicationNotes
}

type member struct {
	change.TableName
	OID      uint32 // the table's
	Entry    uint32 // the OID of its row in pg_publication_rel, which is new each time that it is added
	Filtered bool   // by a row filter or a column list
}

// publicationNotes is what ecad remembers on the server, as JSON in the publication's comment. Later releases must read it.
type publicationNotes struct {
	Altered   []alteredTable   `json:"ecad_altered,omitempty"`
	Published []publishedTable `json:"ecad_published,omitempty"`
	// Withdrawn has the OIDs of the matched tables that ecad has ever taken out of the publication.
	Withdrawn []uint32 `json:"ecad_withdrawn,omitempty"`
	// Since is where a table was last added, if there was a slot by then.
	Since  pglogrepl.LSN `json:"ecad_since,omitempty"`
	Unused *unusedNote   `json:"ecad_unused,omitempty"`

	places map[change.TableName]int // in Published
}

type notedName struct {
	Schema string `json:"schema"`
	Name   string `json:"table"`
}

func (n notedName) table() change.TableName { return change.TableName(n) }

// alteredTable is a table's replica identity from before setup, for teardown to restore.
type alteredTable struct {
	notedName
	Identity string `json:"identity"` // as in pg_class.relreplident
	Index    string `json:"index,omitempty"`
}

type publishedTable struct {
	notedName
	Entry uint32 `json:"entry"`
	OID   uint32 `json:"oid,omitempty"` // the table's, if only a wildcard watches it
	// LapseEnd is where the latest lapse ended. A lapse is a time when the table should have been published, and was not.
	LapseEnd pglogrepl.LSN `json:"mended,omitempty"`
}

func (n *publicationNotes) published(table change.TableName) *publishedTable {
	if at, found := n.places[table]; found {
		return &n.Published[at]
	}
	return nil
}

// entry is published, but adds a table that is missing.
func (n *publicationNotes) entry(table change.TableName) *publishedTable {
	if n.places == nil {
		n.setPublished(n.Published)
	}
	if n.published(table) == nil {
		n.places[table], n.Published = len(n.Published), append(n.Published, publishedTable{notedName: notedName(table)})
	}
	return n.published(table)
}

func (n *publicationNotes) setPublished(entries []publishedTable) {
	n.Published, n.places = entries, map[change.TableName]int{}
	for at, entry := range slices.Backward(entries) {
		n.places[entry.table()] = at
	}
}

func (n *publicationNotes) String() string {
	text, _ := json.Marshal(n) // it holds only strings and numbers
	return string(text)
}

func (p *publication) member(table change.TableName) *member { return p.byName[table] }

// lapsed reports whether a table that we published has since gone unpublished, wholly or in part.
func (p *publication) lapsed(table change.TableName) bool {
	noted, now := p.notes.published(table), p.member(table)
	return noted != nil && (now == nil || now.Entry != noted.Entry || now.Filtered || !p.hasOurOptions)
}

// One statement, so that the members and the notes are consistent.
const publicationQuery = `
select pg_has_role(pubowner, 'USAGE'), pubowner::regrole::text,
	puballtables or exists (select from pg_publication_namespace where pnpubid = p.oid),
	pubinsert and pubupdate and pubdelete and pubtruncate and pubviaroot and coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's',
	(select coalesce(json_agg(json_build_object('Schema', nspname, 'Name', relname, 'OID', c.oid::bigint, 'Entry', r.oid::bigint,
			'Filtered', prqual is not null or prattrs is not null) order by nspname, relname), '[]')
		from pg_publication_rel r join pg_class c on c.oid = prrelid join pg_namespace n on n.oid = relnamespace where prpubid = p.oid),
	coalesce((select description from pg_description where classoid = 'pg_publication'::regclass and objoid = p.oid), '')
from pg_publication p where pubname = $1`

func (s *source) readPublication(ctx context.Context, conn *pgx.Conn) (*publication, error) {
	p := &publication{exists: true, byName: map[change.TableName]*member{}}
	var comment []byte
	err := conn.QueryRow(ctx, publicationQuery, s.name).Scan(&p.owned, &p.owner, &p.broad, &p.hasOurOptions, &p.members, &comment)
	if errors.Is(err, pgx.ErrNoRows) {
		return &publication{owned: true}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the publication %q: %w", s.name, err)
	}
	if json.Unmarshal(comment, &p.notes) != nil {
		p.notes = publicationNotes{} // a person made this publication
	}
	p.notes.setPublished(p.notes.Published)
	for i, published := range p.members {
		p.byName[published.TableName] = &p.members[i]
	}
	return p, nil
}

func publicationOptions(version int) string {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
	if version >= version18 {
		// Without it, the server rejects updates of a table with a generated column and a full identity.
		options += ", publish_generated_columns = stored"
	}
	return "(" + options + ")"
}

func (s *source) createPublicationSQL(version int) string {
	return "CREATE PUBLICATION " + quoteName(s.name) + " WITH " + publicationOptions(version)
}

func (s *source) resetPublicationSQL(version int) string {
	return "ALTER PUBLICATION " + quoteName(s.name) + " SET " + publicationOptions(version)
}

func (s *source) publishSQL(table change.TableName) string {
	return "ALTER PUBLICATION " + quoteName(s.name) + " ADD TABLE ONLY " + quoteTable(table)
}

func (s *source) unpublishSQL(table change.TableName) string {
	return "ALTER PUBLICATION " + quoteName(s.name) + " DROP TABLE ONLY " + quoteTable(table)
}

func (s *source) notesSQL(notes *publicationNotes) string {
	return "COMMENT ON PUBLICATION " + quoteName(s.name) + " IS " + quoteText(notes.String())
}

func fullIdentitySQL(table change.TableName) string {
	return "ALTER TABLE " + quoteTable(table) + " REPLICA IDENTITY FULL"
}
