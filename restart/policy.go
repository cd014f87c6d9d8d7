// Package restart decides whether a container should be restarted, and when.
// It does not depend on containerd and can be used as a library.
//
// Decide implements the rules as a pure function. Manager adds the restart
// counters and a backoff delay that can be canceled.
package restart

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mode is a restart policy without its limit.
type Mode int

// The four policies of Docker.
const (
	No Mode = iota
	Always
	UnlessStopped
	OnFailure
)

var modeNames = [...]string{No: "no", Always: "always", UnlessStopped: "unless-stopped", OnFailure: "on-failure"}

// Policy is a valid restart policy. The zero value is "no".
type Policy struct {
	mode       Mode
	maxRetries int
}

// ParsePolicy parses text as no, always, unless-stopped or on-failure[:N], in any letter
// case and with spaces around the parts. The empty string means no.
func ParsePolicy(text string) (Policy, error) {
	name, limit, hasLimit := strings.Cut(text, ":")
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "" && !hasLimit {
		return Policy{}, nil
	}
	index := slices.Index(modeNames[:], name)
	if index < 0 {
		return Policy{}, errors.New("use no, always, unless-stopped or on-failure[:N]")
	}
	mode := Mode(index)
	if !hasLimit {
		return Policy{mode: mode}, nil
	}
	if mode != OnFailure {
		return Policy{}, errors.New("only on-failure takes a limit, as in on-failure:3")
	}
	// 31 bits, so that the same limits are valid on 32-bit and 64-bit CPUs.
	maxRetries, err := strconv.ParseUint(strings.TrimSpace(limit), 10, 31)
	if err != nil {
		return Policy{}, errors.New("the limit must be a whole number from 0 to 2147483647, as in on-failure:3")
	}
	return Policy{mode: OnFailure, maxRetries: int(maxRetries)}, nil
}

// Mode returns the policy without its limit.
func (p Policy) Mode() Mode { return p.mode }

// MaxRetries returns the N of on-failure:N, or 0 for no limit.
func (p Policy) MaxRetries() int { return p.maxRetries }

// IsLimitReached reports whether count, a number of restarts, has reached the limit of p.
func (p Policy) IsLimitReached(count int) bool { return p.maxRetries > 0 && count >= p.maxRetries }

// String returns the policy as Docker and nerdctl write it.
func (p Policy) String() string {
	if p.maxRetries > 0 {
		return fmt.Sprintf("%s:%d", modeNames[p.mode], p.maxRetries)
	}
	return modeNames[p.mode]
}
