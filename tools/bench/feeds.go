package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	feedEventBytes = 200
	feedSensors    = 1000
	// readingsASecond is the pace of the readings' own time, and of their records' timestamps.
	readingsASecond = 10_000
	feedRate        = 100_000 // events a CPU second
)

const feedWindow = `feeds: [{event: reading, kafka: {brokers: %q, topic: %s}}]
rules:
  - name: minutes
    on: {event: reading}
    window: {time: event.at, size: 1m, lateness: 5s, group_by: {sensor: event.sensor}, aggregate: {n: count(), mean: avg(event.celsius), most: max(event.celsius)}}
    do: {sink: out}
`

// feedIntoWindow reads a topic's history. One more reading, an hour later, closes the last window.
func feedIntoWindow(s *site) {
	s.apacheKafka()
	topic, events := get(s.broker.NewTopic(partitions)), s.size(2_000_000)
	trial := s.trial(fmt.Sprintf(feedWindow, s.broker.Brokers()[0], topic))
	producer := get(kgo.NewClient(kgo.SeedBrokers(s.broker.Brokers()...), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())))
	defer producer.Close()
	ctx, began := context.Background(), time.Now().Add(-24*time.Hour).Truncate(time.Minute)
	var records []*kgo.Record
	for i := range events {
		if records = append(records, readingRecord(i, began.Add(time.Duration(i)*time.Second/readingsASecond))); len(records) == 1000 {
			must(producer.ProduceSync(ctx, records...).FirstErr())
			records = nil
		}
	}
	must(producer.ProduceSync(ctx, readingRecord(0, began.Add(time.Hour+time.Duration(events)*time.Second/readingsASecond))).FirstErr())
	minutes := (events-1)/(60*readingsASecond) + 1
	took := s.interleave(draining(trial, minutes*feedSensors))[0]
	for _, in := range trial {
		if letters := get(in.Status()).DeadLetters; letters > 0 {
			must(fmt.Errorf("%d readings became dead letters", letters))
		}
	}
	rate := int(float64(events) / took.cpu.Seconds())
	report("A feed of 200-byte events into a window", fmt.Sprintf("%s events a CPU second, %s, %s", countOf(rate), perSecond(events, took.wall), megabytes(took.memory)),
		"", target{countOf(feedRate), rate >= feedRate})
}

func readingRecord(serial int, at time.Time) *kgo.Record {
	sensor := serial % feedSensors
	value := fmt.Appendf(nil, `{"id":%d,"site":"plant-%d","model":"TH-200","firmware":"4.11.2","battery":%d,"ok":true,"sensor":%d,"at":%q,"humidity":%d,"celsius":%d.%d,"note":"`,
		serial, sensor%20, serial%100, sensor, at.UTC().Format("2006-01-02T15:04:05.000Z"), 30+serial%41, 15+serial%17, serial%7)
	value = append(append(value, strings.Repeat("x", feedEventBytes-len(value)-len(`"}`))...), `"}`...)
	return &kgo.Record{Partition: int32(sensor % partitions), Value: value, Timestamp: at}
}
