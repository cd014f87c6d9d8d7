package containerd

import (
	"context"

	cgroup1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	cgroup2 "github.com/containerd/cgroups/v3/cgroup2/stats"
	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/typeurl/v2"

	"github.com/restartd/restartd/internal/model"
)

// ResourceUsage is a cgroup's use of one resource. A Limit of 0 means none.
type ResourceUsage struct{ Current, Limit uint64 }

// WouldExceedLimit reports whether amount more of the resource is unavailable.
func (u ResourceUsage) WouldExceedLimit(amount uint64) bool {
	return u.Limit != 0 && u.Current+amount > u.Limit
}

// GetResourceUsage returns the task's process count and unreclaimable memory in bytes. Both are zero if they are unknown.
func (c *Client) GetResourceUsage(ctx context.Context, key model.ContainerKey) (pids, memory ResourceUsage) {
	request := &tasksapi.MetricsRequest{Filters: []string{"id==" + key.ID}}
	response, err := callRPC(ctx, key.Namespace, callTimeout, c.tasks.Metrics, request)
	if err != nil || len(response.GetMetrics()) != 1 {
		return pids, memory
	}
	decoded, _ := typeurl.UnmarshalAny(response.GetMetrics()[0].GetData()) // Another runtime has other types.
	switch metrics := decoded.(type) {
	case *cgroup1.Metrics:
		pids = ResourceUsage{Current: metrics.GetPids().GetCurrent(), Limit: metrics.GetPids().GetLimit()}
		memory = ResourceUsage{Current: metrics.GetMemory().GetTotalRSS(), Limit: metrics.GetMemory().GetUsage().GetLimit()}
	case *cgroup2.Metrics:
		stat := metrics.GetMemory()
		pids = ResourceUsage{Current: metrics.GetPids().GetCurrent(), Limit: metrics.GetPids().GetLimit()}
		memory = ResourceUsage{Current: stat.GetAnon() + stat.GetShmem(), Limit: stat.GetUsageLimit()}
	}
	return pids, memory
}
