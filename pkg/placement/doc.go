// Package placement decides which pending tasks go on which offers, and says why the others wait.
// It does no I/O, and the same calls in the same order give the same answers.
//
// # Model
//
// A queue holds the pending tasks of one stage that are alike. Queues of any jobs that fit the same offers share a
// class, so that what is true of one is worked out once for all. A spread counts one job's tasks by host,
// and by the domains of a topology, such as zones and their racks.
//
// Room comes from one of two sources: the offers that are held, or estimates of what each agent has free. Both
// are lists of offers, and the room of nominated tasks is taken out of both before anything is placed.
//
// Every question goes through the same two steps. class.check says whether a task may use an agent, and if not, why.
// pass.choose then finds the offer with the best score. Place runs them on held offers, and PlaceOnEstimates,
// FindRoom and Rebalance on estimates. Explain words the causes and scores that they went by.
//
// # Work follows change
//
// A queue is idle while all its tasks are in backoff, blocked while its own rules refuse every offer, and otherwise
// active. A blocked queue is on the waitlists of what could help it. A pass visits only the classes that have an
// active queue and news, and reads each offer once for a class, since an offer can only shrink.
// What still grows with the number of queues is counted as effort, and a call that has spent its share leaves the rest to the next.
//
// # Invalidation
//
// The placer owns the pending tasks, the nominations, the held offers, and what the Set methods tell it.
// The rest is derived when it is first needed. A change on one agent calls touch, which replaces that agent's offers
// with new ones. A change of the agents themselves calls invalidate, which drops all that was derived.
// Check compares what is kept with the state.
package placement
