package v1

// TaskUsage is what a task uses now, beside what it asked for.
type TaskUsage struct {
	Task string `json:"task"`
	CPUs Use    `json:"cpus" doc:"The mean over the interval."`
	Mem  Use    `json:"mem" doc:"Resident memory, in MiB."`
	Disk Use    `json:"disk" doc:"MiB"`

	IntervalSeconds float64 `json:"interval_seconds,omitempty" doc:"The time over which cpus were measured."`
	Executor        string  `json:"executor,omitempty" doc:"Set if the agent does not measure the task alone. All figures, also those that were asked for, are then those of this executor with all its tasks."`
	ExecutorTasks   int     `json:"executor_tasks,omitempty" doc:"How many tasks that executor has."`
	WithSidecars    bool    `json:"with_sidecars,omitempty" doc:"The executor has only this task, and the figures cover its sidecars."`
}

// Use is the use of one resource.
type Use struct {
	Asked   float64  `json:"asked"`
	Used    *float64 `json:"used,omitempty" doc:"Absent if it is unknown."`
	Unknown string   `json:"unknown,omitempty" doc:"Why it is unknown."`
}
