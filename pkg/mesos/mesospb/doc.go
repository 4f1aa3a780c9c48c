// Package mesospb holds the messages of the Mesos v1 HTTP APIs, cut down to the fields that Berth uses.
//
// The roots are SchedulerCall and SchedulerEvent, ExecutorCall and ExecutorEvent, MasterCall and MasterResponse,
// and AgentCall and AgentResponse. MarshalVT and UnmarshalVT give the binary form without reflection. For JSON,
// use protojson with UseProtoNames and DiscardUnknown.
package mesospb

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate
