package job

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"weak"
)

// maxDigests is more than the stages that a cluster launches from at one time.
const maxDigests = 4096

// digests spares each launch the encoding of a spec that may be large. A stage never changes, and is not kept alive here.
var digests = struct {
	sync.Mutex
	of map[weak.Pointer[Stage]][sha256.Size]byte
}{of: map[weak.Pointer[Stage]][sha256.Size]byte{}}

// Digest is equal for stages whose tasks are interchangeable, as SameTasks judges that.
// It must not be shown: whoever knows the rest of the spec could test guesses at an env value against it.
func (s *Stage) Digest() [sha256.Size]byte {
	key := weak.Make(s)
	digests.Lock()
	digest, known := digests.of[key]
	digests.Unlock()
	if known {
		return digest
	}
	data, err := json.Marshal(s.launched())
	if err != nil {
		panic(fmt.Sprintf("encoding a stage: %v", err)) // it holds nothing that JSON cannot express
	}
	digest = sha256.Sum256(data)
	digests.Lock()
	defer digests.Unlock()
	if len(digests.of) == maxDigests {
		clear(digests.of)
	}
	digests.of[key] = digest
	return digest
}
