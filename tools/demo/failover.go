package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"ecad/internal/monitor"
)

// killStep stands in a demo.sql for the loss of the active member's machine, while a timer is pending.
const killStep = `\kill`

func (m member) await(what string, holds func(monitor.Status) bool) error {
	return m.daemon.Await(what, func() bool {
		status, err := m.LiveStatus()
		return err == nil && status.Source.State == monitor.Streaming && holds(status)
	})
}

// addStandby waits for the first member to stream, so that the second does not become the active one.
func (s *stage) addStandby(config string, variables map[string]string) error {
	if err := s.active.await("the first member to be active", func(monitor.Status) bool { return true }); err != nil {
		return err
	}
	if err := s.writeConfig(&s.standby, config, variables); err != nil {
		return err
	}
	if err := s.start(&s.standby); err != nil {
		return err
	}
	return s.standby.await("two ready members", func(status monitor.Status) bool {
		members := status.Cluster.Members
		return len(members) == 2 && hasItsShare(members[0]) && hasItsShare(members[1])
	})
}

// hasItsShare reports whether one of two members is ready, and runs half of the shards, if there are any.
func hasItsShare(m monitor.MemberStatus) bool {
	isMoving := func(held monitor.MemberShard) bool { return held.State != monitor.ShardRunning }
	return m.Ready && len(m.Shards) >= m.ShardCount/2 && !slices.ContainsFunc(m.Shards, isMoving)
}

func (s *stage) killActive(out io.Writer) error {
	if s.standby.daemon == nil {
		return errors.New(killStep + " needs a standby, so the config must have a cluster")
	}
	err := s.active.await("a pending timer", func(status monitor.Status) bool {
		return slices.ContainsFunc(status.Rules, func(rule monitor.RuleStatus) bool { return rule.Holding["timers"] > 0 })
	})
	if err != nil {
		return err
	}
	status, err := s.active.Call("status")
	if err != nil {
		return err
	}
	printIndented(out, fmt.Sprintf("$ ecad status\n%s\n$ kill -9 %d; rm -r %s", status, s.active.daemon.PID(), s.active.DataDir()))
	s.active.daemon.Kill()
	killedAt := time.Now()
	if err := os.RemoveAll(s.active.DataDir()); err != nil {
		return err
	}
	if len(s.received) > 0 {
		return errors.New("an action arrived before the kill")
	}
	s.active, s.standby = s.standby, member{}
	if err := s.active.await("the takeover", func(monitor.Status) bool { return true }); err != nil {
		return err
	}
	fmt.Fprintf(out, "  The member at %s is active, %.1f s after the kill. Waiting for the timer.\n", s.active.Address, time.Since(killedAt).Seconds())
	return nil
}
