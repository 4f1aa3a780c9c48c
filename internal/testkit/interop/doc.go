// Package interop tests Berth against mesos-go, an independent implementation of the Mesos API.
//
// The programs under testdata are built with Debian's golang-github-mesos-mesos-go-dev, outside Berth's module.
// Without that package the tests skip.
package interop
