package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/text"
)

func newLogger(c *cli.Context, out io.Writer) (*logrus.Logger, error) {
	format, err := getChoiceFlag(c, "log-format", "text", "json")
	if err != nil {
		return nil, err
	}
	levelName := getFlagValue(c, "log-level")
	level, err := logrus.ParseLevel(levelName)
	if err != nil {
		return nil, newUsageError("--log-level %.40q: use one of debug, info, warn, error", strings.ToLower(levelName))
	}
	if c.Bool("debug") {
		level = logrus.DebugLevel
	}
	log := logrus.New()
	log.SetOutput(out)
	log.Level = level
	log.Formatter = escapingFormatter{newLogFormatter(format, out)}
	return log, nil
}

func newLogFormatter(format string, out io.Writer) logrus.Formatter {
	const timestampFormat = "2006-01-02T15:04:05.000Z07:00"
	if format == "json" {
		return &logrus.JSONFormatter{TimestampFormat: timestampFormat}
	}
	return &logrus.TextFormatter{FullTimestamp: true, TimestampFormat: timestampFormat, DisableColors: !bool(newPainter(out))}
}

// escapingFormatter escapes control characters, because logrus writes non-ASCII ones to its JSON unescaped.
type escapingFormatter struct{ logrus.Formatter }

func (f escapingFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	for key, value := range entry.Data { // Data is a copy for this entry.
		switch value.(type) {
		case string, error:
			entry.Data[key] = text.Escape(fmt.Sprint(value))
		}
	}
	return f.Formatter.Format(entry)
}
