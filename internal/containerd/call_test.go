package containerd

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/errdefs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestCallRPCClassifiesErrorAtDeadlineAsTimeout(t *testing.T) {
	const timeout = time.Second
	failAfter := func(_ context.Context, delay time.Duration, _ ...grpc.CallOption) (struct{}, error) {
		time.Sleep(delay)
		return struct{}{}, status.Error(codes.Unknown, "shim error")
	}
	synctest.Test(t, func(t *testing.T) {
		if _, err := callRPC(t.Context(), "", timeout, failAfter, timeout); !errdefs.IsDeadlineExceeded(err) {
			t.Errorf("the error at the deadline is %v, expected a timeout", err)
		}
		if _, err := callRPC(t.Context(), "", timeout, failAfter, timeout/2); !errdefs.IsUnknown(err) {
			t.Errorf("the error before the deadline is %v, expected the shim's", err)
		}
	})
}
