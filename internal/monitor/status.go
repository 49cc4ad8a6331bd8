// Package monitor holds what people may know of a daemon without waiting for it.
package monitor

import "ecad/internal/daemon"

// The parts of a status.
type (
	Status         = daemon.Status
	SinkStatus     = daemon.SinkStatus
	RuleStatus     = daemon.RuleStatus
	BackfillStatus = daemon.BackfillStatus
)

// The states.
const (
	Stopped    = daemon.Stopped
	Connecting = daemon.Connecting
	Standby    = daemon.Standby
	Streaming  = daemon.Streaming
	Blocked    = daemon.Blocked
)
