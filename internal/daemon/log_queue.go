package daemon

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	// maxQueuedLines buffers a pause of the reader, in about 300 KiB.
	maxQueuedLines = 1024
	flushTimeout   = time.Second
)

// logQueue is a log's output that never blocks: it drops and counts lines while the reader is blocked.
type logQueue struct {
	lines      chan []byte
	flushed    chan struct{}
	countLost  func()
	unreported atomic.Int64
}

// queueLog puts a queue between a log and its output.
func queueLog(log *logrus.Logger, countLost func()) *logQueue {
	q := &logQueue{lines: make(chan []byte, maxQueuedLines), flushed: make(chan struct{}), countLost: countLost}
	go q.drain(log.Out, log)
	log.SetOutput(q)
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropLine()
	}
	return len(line), nil
}

func (q *logQueue) dropLine() {
	q.countLost()
	q.unreported.Add(1)
}

func (q *logQueue) drain(out io.Writer, log *logrus.Logger) {
	defer close(q.flushed)
	for line := <-q.lines; line != nil; line = <-q.lines {
		if _, err := out.Write(line); err != nil {
			q.dropLine()
		} else if len(q.lines) == 0 && q.unreported.Load() > 0 {
			log.WithField("lines", q.unreported.Swap(0)).Error("lines of this log were lost, since nothing was reading it")
		}
	}
}

// flush ends the log, and reports whether the last line was written within flushTimeout.
func (q *logQueue) flush() bool {
	go func() { q.lines <- nil }()
	select {
	case <-q.flushed:
		return true
	case <-time.After(flushTimeout):
		return false
	}
}
