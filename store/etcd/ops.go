package etcd

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Get reads one key.
func Get(key string) *pb.RequestOp { return Range(&pb.RangeRequest{Key: []byte(key)}) }

// GetPrefix reads every key that starts with prefix.
func GetPrefix(prefix string) *pb.RequestOp {
	return Range(&pb.RangeRequest{Key: []byte(prefix), RangeEnd: PrefixEnd(prefix)})
}

// Range makes a read part of a transaction.
func Range(req *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: req}}
}

// Put writes one key.
func Put(key string, value []byte) *pb.RequestOp { return PutLeased(key, value, 0) }

// PutLeased writes a key that lasts as long as the lease.
func PutLeased(key string, value []byte, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: value, Lease: lease}}}
}

// Delete removes one key.
func Delete(key string) *pb.RequestOp { return deleteRange(key, nil) }

// DeletePrefix removes every key that starts with prefix.
func DeletePrefix(prefix string) *pb.RequestOp { return deleteRange(prefix, PrefixEnd(prefix)) }

func deleteRange(key string, end []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(key), RangeEnd: end}}}
}

// Nested wraps operations so that they count as one of the enclosing transaction's.
func Nested(ops []*pb.RequestOp) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Success: ops}}}
}

// Unchanged holds if key was last written at revision, or is absent and revision is 0.
func Unchanged(key string, revision int64) *pb.Compare {
	return &pb.Compare{Key: []byte(key), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}
}

// NoneUnder holds if no key starts with prefix.
func NoneUnder(prefix string) *pb.Compare {
	absent := Unchanged(prefix, 0)
	absent.RangeEnd = PrefixEnd(prefix)
	return absent
}

// Holds holds if key exists and has this value.
func Holds(key string, value []byte) *pb.Compare {
	return &pb.Compare{Key: []byte(key), Target: pb.Compare_VALUE, TargetUnion: &pb.Compare_Value{Value: value}}
}

// PrefixEnd is the first key after all that start with prefix.
func PrefixEnd(prefix string) []byte { return []byte(clientv3.GetPrefixRangeEnd(prefix)) }

// Found returns the keys that a transaction's i-th operation read.
func Found(resp *pb.TxnResponse, i int) []*mvccpb.KeyValue {
	return resp.Responses[i].GetResponseRange().GetKvs()
}

// First returns the first key that a transaction's i-th operation read. It is nil
// if there is none; its getters then give zero values.
func First(resp *pb.TxnResponse, i int) *mvccpb.KeyValue {
	if found := Found(resp, i); len(found) > 0 {
		return found[0]
	}
	return nil
}
