package model

import (
	"cmp"

	"github.com/restartd/restartd/restart"
)

// ReasonUnknownExit applies to an on-failure container that had no task and no saved exit
// when it was first observed. It may have succeeded.
const ReasonUnknownExit restart.Reason = "unknown-exit"

var reasonDescriptions = map[restart.Reason]string{
	restart.Stopped:                 "stopped by a user",
	restart.NoPolicy:                "it had no restart policy then",
	restart.Succeeded:               "on-failure does not restart after code 0",
	restart.FinalCode:               "that code is in no-restart-codes",
	restart.LimitReached:            "the limit of on-failure is reached",
	restart.ConsecutiveLimitReached: "the limit of give-up-after is reached",
	ReasonUnknownExit:               "it may have finished long ago",
}

// DescribeReason describes why a container stays down.
func DescribeReason(reason restart.Reason) string {
	return cmp.Or(reasonDescriptions[reason], string(reason))
}
