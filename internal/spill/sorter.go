package spill

import "slices"

// fanIn is the most runs that are merged at once.
const fanIn = 128

// Format orders records and gives them a form of fixed size.
type Format[T any] struct {
	Size    int
	Append  func(dst []byte, record T) []byte
	Read    func(data []byte) T
	Compare func(a, b T) int
}

// Sorter sorts any number of records: Add them, Sort once, read them any number of times, and Reset.
type Sorter[T any] struct {
	format   *Format[T]
	capacity int // of records, before they go to the file as a run
	records  []T
	file     bufferedFile
	runs     []run
	encoded  []byte
}

// run is a sorted stretch of the file.
type run struct{ start, end int64 }

// NewSorter returns a sorter that holds about limit bytes in memory, or everything if scratch is nil.
func NewSorter[T any](format *Format[T], scratch Scratch, limit int) *Sorter[T] {
	return &Sorter[T]{format: format, capacity: max(1, spillPoint(scratch, limit)/format.Size), file: bufferedFile{scratch: scratch}}
}

// Add adds a record. Sort reports a failure.
func (s *Sorter[T]) Add(record T) {
	if len(s.records) == s.capacity {
		s.writeRun()
	}
	s.records = append(s.records, record)
}

func (s *Sorter[T]) writeRun() {
	if s.file.err == nil {
		slices.SortFunc(s.records, s.format.Compare)
		start := s.file.size()
		for _, record := range s.records {
			s.write(record)
		}
		s.runs = append(s.runs, run{start, s.file.size()})
	}
	s.records = s.records[:0]
}

func (s *Sorter[T]) write(record T) {
	s.encoded = s.format.Append(s.encoded[:0], record)
	s.file.append(s.encoded)
}

// Sort ends the adding.
func (s *Sorter[T]) Sort() error {
	if len(s.runs) == 0 {
		if len(s.records) > 1 {
			slices.SortFunc(s.records, s.format.Compare)
		}
		return nil
	}
	s.writeRun()
	s.records = nil // cursors need the memory now
	for s.file.flush() == nil && len(s.runs) > fanIn {
		count := min(fanIn, len(s.runs)-fanIn+1)
		start := s.file.size()
		cursor := s.merge(s.runs[:count])
		for ; cursor.Valid(); cursor.Next() {
			s.write(*cursor.Record())
		}
		if cursor.Err() != nil {
			return cursor.Err()
		}
		s.runs = append(s.runs[count:], run{start, s.file.size()})
	}
	return s.file.err
}

// Reset empties the sorter and removes its file.
func (s *Sorter[T]) Reset() {
	s.records = s.records[:0]
	if len(s.runs) > 0 {
		s.runs = nil
		s.file.close()
	}
}

// Cursor returns a cursor at the least record.
func (s *Sorter[T]) Cursor() Cursor[T] {
	if len(s.runs) == 0 {
		return Cursor[T]{records: s.records}
	}
	return s.merge(s.runs)
}
