// Package config reads ecad's YAML. Its types are the one description of the format: the decoder and the JSON
// Schema both follow their tags.
//
//	key:"name,required,switch"  switch lets true stand for an empty mapping, and false for none
//	enum:"a,b"                  the choices, matched in any case
//	min:"1"                     the least integer; min:"0" lets a duration be 0s
//	help:"…"                    the description in the JSON Schema
package config

import "ecad/internal/memory"

// Config is a whole configuration, with its included files merged in.
type Config struct {
	At         Place
	Version    Located[int]    `key:"version,required" help:"The version of this format: 1."`
	Source     Source          `key:"source,required" help:"The database to read."`
	DataDir    Path            `key:"data_dir" help:"Where ecad keeps its position and queues. Default: ecad-data beside this file."`
	Listen     Located[string] `key:"listen" help:"host:port for the HTTP API, metrics and console, or off. Default: 127.0.0.1:8417."`
	Token      Located[Secret] `key:"token" help:"The bearer token that HTTP requests need. Required beyond loopback."`
	MaxOutbox  Size            `key:"max_outbox" help:"Stop reading while this much awaits delivery. Default: 10GiB."`
	Memory     Located[Size]   `key:"memory" help:"The memory for the whole process, which its buffers and caches share. At least 64MiB. Default: 256MiB."`
	CopyCache  Size            `key:"copy_cache" help:"Memory, on top of memory, for rows of the tables that lookups read; the rest is read from data_dir. Default: a share of memory."`
	MaxCascade int             `key:"max_cascade" min:"1" help:"How deep SQL actions may write, counting those that other SQL actions set off. Default: 16."`
	Cluster    *Cluster        `key:"cluster" help:"Keep all state in Kafka too, so that a standby can take over."`
	Include    []Located[Path] `key:"include" help:"Files or glob patterns with more rules, sinks and tables."`
	Part

	origin origin
}

// MemoryLimit is the bound on the process's resident size.
func (c *Config) MemoryLimit() int64 { return int64(c.Memory.Value + c.CopyCache) }

// Budget divides the memory setting.
func (c *Config) Budget() memory.Budget { return memory.Divide(int64(c.Memory.Value)) }

// Part is what an included file can hold.
type Part struct {
	Tables Map[Table] `key:"tables" help:"Settings by table. In a name, * matches any run of characters."`
	Sinks  Map[Sink]  `key:"sinks" help:"Where actions go, by name."`
	Rules  []Rule     `key:"rules" help:"What to do, and when."`

	Channels []Channel `key:"channels" help:"Standing queries with parameters, for subscribers."`
	Feeds    []Feed    `key:"feeds" help:"Kafka topics whose records raise events."`
}

// Source names the database.
type Source struct {
	At      Place
	URL     Located[DatabaseURL] `key:"url,required" help:"postgres://user:password@host:5432/database, or mysql://…"`
	Name    Located[string]      `key:"name" help:"Names the slot, the publication and the lock, and appears in every action. Default: ecad."`
	HoldLog Size                 `key:"hold_log" help:"How much log Postgres keeps for actions that are stored but not yet delivered. Default: 1GiB."`

	MetaTable Located[string] `key:"meta_table" help:"The last row that a transaction inserts into this table is its txn.meta."`
	AutoSetup bool            `key:"auto_setup" help:"Let the daemon itself prepare new tables and partitions, as ecad setup would."`
}

// ListenOff is the value of listen that turns HTTP off.
const ListenOff = "off"

// Values drops the places.
func Values[T any](located []Located[T]) []T {
	values := make([]T, len(located))
	for i, item := range located {
		values[i] = item.Value
	}
	return values
}
