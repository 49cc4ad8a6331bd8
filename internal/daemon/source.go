package daemon

import (
	"log/slog"

	"ecad/internal/config"
	"ecad/replication"
	"ecad/replication/mysql"
	"ecad/replication/postgres"
)

// OpenSource makes the config's source, without connecting. Its error is config.Errors.
func OpenSource(settings *config.Config, log *slog.Logger) (replication.Source, error) {
	open, url := mysql.New, settings.Source.URL
	if url.Value.IsPostgres() {
		open = postgres.New
	}
	source, err := open(string(url.Value), settings.Source.Name.Value, log)
	if err != nil {
		return nil, config.Errors{{At: url.At, Message: err.Error()}}
	}
	return source, nil
}
