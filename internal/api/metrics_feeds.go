package api

import "ecad/internal/monitor"

func (s *scrape) feed(f *monitor.FeedStatus) {
	event, topic := label{"event", f.Event}, label{"topic", f.Topic}
	for _, state := range []monitor.FeedState{monitor.FeedReading, monitor.FeedHeld, monitor.FeedGap, monitor.FeedUnheard, monitor.FeedStopped} {
		s.flag("ecad_feed_state", "1 for the state that the feed is in.", f.State == state, event, topic, label{"state", string(state)})
	}
	s.gauge("ecad_feed_lag_records", "Offsets between the stored ones and the ends that were last seen.", float64(f.Lag), event, topic)
	s.counter("ecad_feed_records_total", "Records that raised the event or became dead letters.", f.Records, event, topic)
}
