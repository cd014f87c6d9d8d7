package model

import (
	"fmt"
	"strings"
)

// ContainerdVersion is containerd's version as it reports it, such as "v2.1.4" or "1.6.20~ds1".
type ContainerdVersion string

// IsAtLeast reports whether v is major.minor or later. It is false if v cannot be parsed.
func (v ContainerdVersion) IsAtLeast(major, minor int) bool {
	var actualMajor, actualMinor int
	_, err := fmt.Sscanf(strings.TrimPrefix(string(v), "v"), "%d.%d", &actualMajor, &actualMinor)
	return err == nil && (actualMajor > major || (actualMajor == major && actualMinor >= minor))
}
