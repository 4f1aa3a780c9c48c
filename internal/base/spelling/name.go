// Package spelling reads names, numbers, sizes, durations and switches in each of the ways that people usually write
// them. Job files and the server's settings share it. Text that has two readings is refused with both.
package spelling

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared bounds the cost of comparing a name with many others.
const maxCompared = 100

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Key returns what kill_grace, killGrace, Kill-Grace and KILL_GRACE have in common.
func Key(name string) string { return separators.Replace(strings.ToLower(name)) }

// IsExtension reports whether a key is the author's own, as in Compose files, where such keys hold anchors.
func IsExtension(name string) bool {
	return strings.HasPrefix(name, "x-") || strings.HasPrefix(name, "X-")
}

// Nearest returns the known name of which wrong is most likely a slip, or "" if none is close.
// A name may be off by one letter in four, or by two letters that changed places.
func Nearest(wrong string, known []string) (best string) {
	if len(wrong) > maxCompared {
		return ""
	}
	wrong = Key(wrong)
	least := min(len(wrong)/4, 2) + 1
	if len(wrong) == 3 {
		least = 2
	}
	for _, name := range known {
		key := Key(name)
		distance := levenshtein.ComputeDistance(wrong, key)
		if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(wrong))), slices.Sorted(slices.Values([]byte(key)))) {
			distance = 1
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}
