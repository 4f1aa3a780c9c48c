// Package e2e tests the whole product: the berth program as replicas and as the client, etcd, and tasks that are real
// processes. Verdicts rest on what the tasks themselves write down, and on the master's list of tasks.
//
// The tests run on the local cluster. When BERTH_TEST_MESOS names an installed Mesos, the same tests run on that.
package e2e
