package ledger

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// ParseResources reads the value of an agent's --resources flag: "cpus:4;mem(web):64;ports:[1-9]", or a JSON array.
func ParseResources(text string) ([]*pb.Resource, error) {
	if strings.HasPrefix(text, "[") {
		return parseJSON(text)
	}
	values, err := ParseAttributes(text)
	if err != nil {
		return nil, err
	}
	resources := make([]*pb.Resource, len(values))
	for i, v := range values {
		name, role, reserved := strings.Cut(v.GetName(), "(")
		resources[i] = &pb.Resource{Name: &name, Type: v.Type, Scalar: v.Scalar, Ranges: v.Ranges}
		if reserved {
			resources[i].Role = new(strings.TrimSuffix(role, ")"))
		}
	}
	return resources, nil
}

func parseJSON(text string) ([]*pb.Resource, error) {
	var items []json.RawMessage
	if err := json.Unmarshal([]byte(text), &items); err != nil {
		return nil, err
	}
	resources := make([]*pb.Resource, len(items))
	for i, item := range items {
		resources[i] = &pb.Resource{}
		if err := protojson.Unmarshal(item, resources[i]); err != nil {
			return nil, err
		}
	}
	return resources, nil
}

// ParseAttributes reads the value of an agent's --attributes flag. As in Mesos, what looks like a number is a scalar.
func ParseAttributes(text string) ([]*pb.Attribute, error) {
	var attributes []*pb.Attribute
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(field, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if name == "" || value == "" {
			return nil, fmt.Errorf("%q is not name:value", field)
		}
		a := &pb.Attribute{Name: &name}
		if number, err := strconv.ParseFloat(value, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			a.Type, a.Scalar = pb.Value_SCALAR.Enum(), &pb.Value_Scalar{Value: &number}
		} else if value[0] != '[' {
			a.Type, a.Text = pb.Value_TEXT.Enum(), &pb.Value_Text{Value: &value}
		} else if a.Ranges, err = parseRanges(value); err == nil {
			a.Type = pb.Value_RANGES.Enum()
		} else {
			return nil, fmt.Errorf("%q: ranges look like [1-4,7-7]: %w", field, err)
		}
		attributes = append(attributes, a)
	}
	return attributes, nil
}

func parseRanges(text string) (*pb.Value_Ranges, error) {
	ranges := &pb.Value_Ranges{}
	for item := range strings.SplitSeq(strings.Trim(text, "[]"), ",") {
		var begin, end uint64
		if _, err := fmt.Sscanf(item, "%d-%d", &begin, &end); err != nil {
			return nil, err
		}
		ranges.Range = append(ranges.Range, &pb.Value_Range{Begin: &begin, End: &end})
	}
	return ranges, nil
}
