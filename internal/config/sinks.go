package config

// Sink is where actions go: exactly one of its kinds.
type Sink struct {
	At      Place
	Kafka   *Kafka   `key:"kafka" help:"Deliver to a Kafka topic."`
	Webhook *Webhook `key:"webhook" help:"Deliver by HTTP requests."`
	File    *File    `key:"file" help:"Append one action a line to a file."`
	SQL     *SQL     `key:"sql" help:"Run statements in a database, or keep its tables."`
	Common

	isOutline bool
}

// Common holds what every kind of sink can set, beside its kind or inside it.
type Common struct {
	MaxAttempts int      `key:"max_attempts" min:"1" help:"Make an action a dead letter after this many failed tries. Default: try for ever."`
	Retain      Duration `key:"retain" help:"Keep actions this long for ecad replay."`
}

// Kafka configures a Kafka sink.
type Kafka struct {
	At Place
	KafkaConnection
	Topic        string        `key:"topic" help:"The topic of actions that name none."`
	ExactlyOnce  bool          `key:"exactly_once" help:"Send in Kafka transactions, so that a read_committed consumer gets each action once."`
	Raw          bool          `key:"raw" help:"Send data alone, with the attributes as ce_ headers."`
	Compression  string        `key:"compression" enum:"none,gzip,snappy,lz4,zstd" help:"Default: none."`
	CreateTopics *CreateTopics `key:"create_topics,switch" help:"Create missing topics: true, or their settings."`
	MaxRefusals  int           `key:"max_refusals" min:"1" help:"Hold a topic once this many of its records in a row have become dead letters. Default: 100."`
	KafkaFormat
	Common
}

// IsExactlyOnce reports whether it is a Kafka sink with exactly_once.
func (s *Sink) IsExactlyOnce() bool { return s.Kafka != nil && s.Kafka.ExactlyOnce }

// ExactlyOnceSinks lists the Kafka sinks with exactly_once.
func (c *Config) ExactlyOnceSinks() (found Map[Kafka]) {
	for _, entry := range c.Sinks {
		if entry.Value.IsExactlyOnce() {
			found = append(found, Entry[Kafka]{Name: entry.Name, At: entry.At, Value: *entry.Value.Kafka})
		}
	}
	return found
}

// CreateTopics leaves a setting that is 0 to the broker.
type CreateTopics struct {
	Partitions        int `key:"partitions" min:"1" help:"Default: the broker's."`
	ReplicationFactor int `key:"replication_factor" min:"1" help:"Default: the broker's."`
}

// TLS configures a client's side of TLS.
type TLS struct {
	At                 Place
	CAFile             Path   `key:"ca_file" help:"PEM certificates to trust in place of the system's."`
	CertFile           Path   `key:"cert_file" help:"A client certificate, in PEM."`
	KeyFile            Path   `key:"key_file" help:"The client certificate's key, in PEM."`
	ServerName         string `key:"server_name" help:"The name to expect in the server's certificate."`
	InsecureSkipVerify bool   `key:"insecure_skip_verify" help:"Accept any certificate."`
}

// SASL holds Kafka credentials. Which of them apply depends on the mechanism.
type SASL struct {
	Mechanism  string      `key:"mechanism,required" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam" help:"The SASL mechanism."`
	Username   string      `key:"username" help:"For plain and SCRAM, the user's name."`
	Password   Secret      `key:"password" help:"For plain and SCRAM, the user's password."`
	OAuth2     *OAuth2     `key:"oauth2" help:"For oauthbearer, where to get tokens."`
	Extensions Map[Secret] `key:"extensions" help:"For oauthbearer, SASL extensions, such as Confluent Cloud's logicalCluster and identityPoolId."`
	Region     string      `key:"region" help:"For aws-msk-iam, the cluster's AWS region."`
}

// OAuth2 configures the client credentials grant.
type OAuth2 struct {
	TokenURL     Secret      `key:"token_url,required" help:"The token endpoint, an http or https URL."`
	ClientID     string      `key:"client_id,required" help:"The client's id."`
	ClientSecret Secret      `key:"client_secret,required" help:"The client's secret."`
	Scopes       []string    `key:"scopes" help:"The scopes to ask for."`
	Params       Map[Secret] `key:"params" help:"More fields of the token request, such as audience."`
	TLS          *TLS        `key:"tls,switch" help:"Settings for an https token_url."`
}

// File configures a file sink.
type File struct {
	Path Path `key:"path,required" help:"The file, or - for standard output."`
	Common
}
