package kafka

import "encoding/binary"

// murmur2 is the hash by which Kafka's Java client picks a key's partition. kafka-go offers it only behind a
// balancer that wants the list of partitions, which Route does not know.
func murmur2(key []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(key) > 0 {
		for i, b := range key {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
