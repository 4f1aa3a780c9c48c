// Package scheduler is Berth's deterministic core. Events and time go in; changes to store,
// calls to Mesos and replies come out. It does no I/O, and belongs to one goroutine.
//
// The core only wires its parts together, and turns commands into steps:
//
//	plan      decides, for one job or one instance, and changes nothing
//	apply     takes the steps: the only code that changes the state or calls Mesos
//	machines  agents, drains' deadlines, maintenance windows and the brake
//	session   offers, reconciliation, strays and adoption
//	protocol  the events and calls that pass between the core and the driver
//
// Questions are answered beside the loop, on a Snapshot. An explanation is what the plans wait for.
// A preview is the command itself, carried out by a second core on a copy, against a Mesos in which nothing fails.
package scheduler
