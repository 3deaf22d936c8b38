package settings

import "math"

// Primary is the settings about feeding replicas.
type Primary struct {
	BacklogBytes, BacklogSeconds int64
	PingSeconds                  int64
	Diskless                     bool
	MinReplicas, MaxLagSeconds   int64
	ShutdownSeconds              int64
}

var _ = add("As a primary",
	Setting{
		Name: "repl-backlog-size", Default: "268435456",
		value: size(1, func(v *Values) *int64 { return &v.Primary.BacklogBytes }),
		Doc:   "How much of the journal is kept on disk for a replica or a backup that is away. It takes no memory, and none is kept if nothing follows.",
	},
	Setting{
		Name: "repl-backlog-ttl", Default: "3600",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Primary.BacklogSeconds }),
		Doc:   "For how many seconds the journal is kept for a replica that has left. 0 means for ever.",
	},
	Setting{
		Name: "repl-ping-replica-period", Alias: "repl-ping-slave-period", Default: "10",
		value: integer(1, math.MaxInt32, func(v *Values) *int64 { return &v.Primary.PingSeconds }),
		Doc:   "The seconds between the PINGs that tell replicas that the link is alive.",
	},
	Setting{
		Name: "repl-diskless-sync", Default: "yes",
		value: yesNo(func(v *Values) *bool { return &v.Primary.Diskless }),
		Doc:   "Stream a full sync's RDB as it is made, if the replica can take that. Otherwise it goes through a temporary file in `dir`.",
	},
	Setting{
		Name: "min-replicas-to-write", Alias: "min-slaves-to-write", Default: "0",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Primary.MinReplicas }),
		Doc:   "Refuse writes with NOREPLICAS unless so many replicas are in step.",
	},
	Setting{
		Name: "min-replicas-max-lag", Alias: "min-slaves-max-lag", Default: "10",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Primary.MaxLagSeconds }),
		Doc:   "A replica is in step if it has answered within so many seconds. 0 turns `min-replicas-to-write` off.",
	},
	Setting{
		Name: "shutdown-timeout", Default: "10",
		value: integer(0, math.MaxInt32, func(v *Values) *int64 { return &v.Primary.ShutdownSeconds }),
		Doc:   "For how many seconds a stopping server waits for its replicas to catch up. SHUTDOWN NOW does not wait.",
	},
)
