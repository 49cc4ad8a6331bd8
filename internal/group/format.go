package group

import (
	"encoding/json"
	"fmt"
)

// The package's comment describes the format.
const (
	formatVersion  = 1
	protocolLayout = "ecad-v%d-%d-shards"
)

func protocolName(count int) string { return fmt.Sprintf(protocolLayout, formatVersion, count) }

func parseProtocol(name string) (version, count int, ok bool) {
	_, err := fmt.Sscanf(name, protocolLayout, &version, &count)
	return version, count, err == nil
}

type report struct {
	Version    int    `json:"version"`
	Member     string `json:"member,omitempty"`
	Generation int32  `json:"generation,omitempty"`
	Leads      []int  `json:"leads,omitempty"`
	Releasing  []int  `json:"releasing,omitempty"`
	Follows    []int  `json:"follows,omitempty"`
	Warm       []int  `json:"warm,omitempty"`
	Cached     []int  `json:"cached,omitempty"`
	IsLeaving  bool   `json:"leaving,omitempty"`
}

type assignment struct {
	Version    int   `json:"version"`
	Lead       []int `json:"lead,omitempty"`
	Follow     []int `json:"follow,omitempty"`
	Again      bool  `json:"again,omitempty"`
	IsStranded bool  `json:"stranded,omitempty"`
}

func (r report) version() int     { return r.Version }
func (a assignment) version() int { return a.Version }

type message interface{ version() int }

func encode(m message) []byte {
	data, _ := json.Marshal(m) // numbers, strings and booleans cannot fail
	return data
}

func decode[Message message](data []byte) (m Message, err error) {
	if err = json.Unmarshal(data, &m); err == nil && m.version() != formatVersion {
		err = fmt.Errorf("its format has version %d, and this ecad reads version %d", m.version(), formatVersion)
	}
	return m, err
}
