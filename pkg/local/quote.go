package local

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// quote writes a message as Mesos does in a refusal: in the text format of protobuf's C++ library, secrets and all.
// Go's own encoder varies its spacing on purpose, and escapes less.
func quote(message proto.Message) string {
	var text strings.Builder
	quoteFields(&text, message.ProtoReflect(), "")
	return text.String()
}

func quoteFields(text *strings.Builder, message protoreflect.Message, indent string) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case !message.Has(field) || field.IsMap():
		case field.IsList():
			for list, n := message.Get(field).List(), 0; n < list.Len(); n++ {
				quoteField(text, field, list.Get(n), indent)
			}
		default:
			quoteField(text, field, message.Get(field), indent)
		}
	}
}

func quoteField(text *strings.Builder, field protoreflect.FieldDescriptor, value protoreflect.Value, indent string) {
	text.WriteString(indent + string(field.Name()))
	switch field.Kind() {
	case protoreflect.MessageKind:
		text.WriteString(" {\n")
		quoteFields(text, value.Message(), indent+"  ")
		text.WriteString(indent + "}\n")
	case protoreflect.StringKind:
		fmt.Fprintf(text, ": \"%s\"\n", escape([]byte(value.String())))
	case protoreflect.BytesKind:
		fmt.Fprintf(text, ": \"%s\"\n", escape(value.Bytes()))
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			value = protoreflect.ValueOfString(string(known.Name()))
		}
		fallthrough
	default:
		fmt.Fprintf(text, ": %v\n", value)
	}
}

func escape(data []byte) (out []byte) {
	for _, c := range data {
		if i := strings.IndexByte("\n\r\t\"'\\", c); i >= 0 {
			out = append(out, '\\', `nrt"'\`[i])
		} else if c < ' ' || c > '~' {
			out = fmt.Appendf(out, `\%03o`, c)
		} else {
			out = append(out, c)
		}
	}
	return out
}
