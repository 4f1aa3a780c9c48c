version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: paths=source_relative
  - local: [go, run, github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto]
    out: .
    opt: [paths=source_relative, features=marshal+unmarshal+size]
