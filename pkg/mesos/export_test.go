package mesos

import (
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

var defaults = Config{}.withDefaults()

// AppendCall encodes a call as a batch of its own.
func AppendCall(out []byte, call protocol.Call) ([]byte, error) {
	e := encoder{config: &defaults, framework: &pb.FrameworkID{Value: new("framework")}}
	message := e.encode(call)
	return appendMessage(out, message, message.SizeVT())
}
