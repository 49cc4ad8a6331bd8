package kafka

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go/compress"

	"ecad/internal/config"
)

// parseBrokers also splits at commas, since one variable often holds the whole list.
func parseBrokers(entries []string) ([]address, error) {
	var seeds []address
	var mistakes []error
	for i, entry := range strings.Split(strings.Join(entries, ","), ",") {
		entry = strings.TrimSpace(entry)
		host, port, err := net.SplitHostPort(entry)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || number == 0 || host == "" || strings.ContainsAny(host, "/@ ") {
			// Not quoted: it may be a URL with a password.
			mistakes = append(mistakes, fmt.Errorf("brokers: entry %d must be host:port, such as localhost:9092, without a scheme or credentials", i+1))
		}
		seeds = append(seeds, address(entry))
	}
	return seeds, errors.Join(mistakes...)
}

func parseCompression(name string) (compress.Codec, error) {
	if name == "" || name == "none" {
		return nil, nil
	}
	for _, codec := range compress.Codecs {
		if codec != nil && codec.Name() == name {
			return codec, nil
		}
	}
	return nil, fmt.Errorf("unknown compression %q: use none, gzip, snappy, lz4 or zstd", name)
}

func checkCreateTopics(settings *config.CreateTopics) error {
	if settings != nil && (settings.Partitions > math.MaxInt32 || settings.ReplicationFactor > math.MaxInt16) {
		return errors.New("create_topics: partitions or replication_factor is larger than Kafka allows")
	}
	return nil
}

func checkTopicName(name string) error {
	if name == "" {
		return errors.New("the action has no topic: set topic on the action or on the sink")
	}
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if len(name) > 249 || name == "." || name == ".." || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("%.260q is not a valid topic name: use 1 to 249 ASCII letters, digits, ., _ and -", name)
	}
	return nil
}
