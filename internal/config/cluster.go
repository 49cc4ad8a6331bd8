package config

import (
	"net"
	"net/url"

	"ecad/internal/shard"
)

// Cluster makes several ecads with one config an active member and its standbys.
type Cluster struct {
	At        Place
	Kafka     KafkaConnection `key:"kafka,required" help:"The Kafka cluster that keeps the state."`
	Advertise Located[string] `key:"advertise" help:"The URL at which other members reach this one, such as http://10.0.0.5:8417. Default: from listen."`
	Shards    Located[int]    `key:"shards" min:"1" help:"How many parts the work is divided into, for the members to share. It can be raised to a multiple of itself. Default: 1."`
}

// KafkaConnection says how to reach a Kafka cluster.
type KafkaConnection struct {
	Brokers []string `key:"brokers,required" help:"Bootstrap brokers, as host:port."`
	TLS     *TLS     `key:"tls,switch" help:"Connect with TLS: true, or its settings."`
	SASL    *SASL    `key:"sasl" help:"Authenticate with SASL."`
	Timeout Duration `key:"timeout" help:"How long to wait for a broker's reply. Default: 30s."`
}

// Shards returns how many parts the work is divided into.
func (c *Config) Shards() int {
	if c.Cluster == nil {
		return 1
	}
	return max(c.Cluster.Shards.Value, 1)
}

func (c *Config) validateCluster(mistakes *Errors) {
	if c.Cluster == nil {
		return
	}
	if shards := c.Cluster.Shards; shards.Value > shard.MaxCount {
		mistakes.Add(shards.At, "shards may be up to %d; a few for each member are enough", shard.MaxCount)
	}
	advertise := c.Cluster.Advertise
	if advertise.At.Line == 0 {
		return
	}
	parsed, err := url.Parse(advertise.Value)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		mistakes.Add(advertise.At, "advertise must be an http or https URL without credentials or a query, such as http://10.0.0.5:8417")
	case net.ParseIP(parsed.Hostname()).IsUnspecified():
		mistakes.Add(advertise.At, "advertise must name this machine, and %s names none; give its address, or remove advertise", parsed.Hostname())
	case c.Listen.Value == ListenOff:
		mistakes.Add(advertise.At, "listen is off, so there is nothing to advertise; set listen, or remove advertise")
	}
}
