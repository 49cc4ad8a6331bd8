package plan

import (
	"ecad/change"
	"ecad/internal/config"
	"ecad/replication"
)

// Needs returns what the plan asks of the server for its tables.
func (p *Plan) Needs() replication.Needs { return p.needs(p.Engine.Watched()) }

func (p *Plan) needs(tables []change.TableName) replication.Needs {
	return replication.Needs{
		KeysOnly: KeysOnly(p.Config, p.Schema.Default, tables), Matched: p.Matched(),
		Unwatchable: p.unwatchable, AutoSetup: p.Config.Source.AutoSetup,
	}
}

// Matched returns the tables that only a wildcard watches. The caller must not change the map.
func (p *Plan) Matched() replication.Matched {
	if p.matched != nil {
		return p.matched
	}
	return p.findMatched()
}

func (p *Plan) findMatched() replication.Matched {
	matched := replication.Matched{}
	if len(p.Matches) == 0 {
		return matched
	}
	for name, match := range p.Matches {
		matched[name] = match.ID
	}
	// An entry under tables watches nothing.
	for _, name := range Named(&config.Config{Part: config.Part{Rules: p.Config.Rules, Channels: p.Config.Channels}}, p.Schema.Default) {
		delete(matched, name)
	}
	return matched
}
