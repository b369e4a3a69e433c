package kafka

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/schemas"
)

// raiseRevision adds base to the revision of an encoded result, if its kind has one. A stage that has
// lost its state counts from 1 again, and every reader would prefer the higher revisions from before.
func raiseRevision(output []byte, base int32) ([]byte, error) {
	if base == 0 {
		return output, nil
	}
	r, err := schemas.Decode(output)
	if err != nil {
		return nil, err
	}
	record := r.ProtoReflect()
	body := record.Get(record.WhichOneof(record.Descriptor().Oneofs().ByName("body"))).Message()
	revision := body.Descriptor().Fields().ByName("revision")
	if revision == nil {
		return output, nil
	}
	body.Set(revision, protoreflect.ValueOfInt32(base+int32(body.Get(revision).Int())))
	return schemas.Encode(r)
}
