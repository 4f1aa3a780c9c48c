package job

import (
	"errors"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a replica's machine may have no zone files

	"github.com/berth-scheduler/berth/internal/base/span"
)

var (
	zonePattern     = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)
	zoneWordPattern = regexp.MustCompile(`[a-z]+`)
)

// irregularZoneWords are those in the IANA database's names that are not simply capitalized. Go can load a zone
// by its exact name, but cannot list the names.
var irregularZoneWords = strings.Fields(`
	of au es US GB NZ CHAT SU ACT NSW LHI IN PRC ROC ROK UTC UCT GMT CET EET MET WET EST EDT CST CDT MST MDT PST PDT HST
	McMurdo DumontDUrville ComodRivadavia DeNoronha EasterIsland BajaNorte BajaSur`)

func loadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if name == "Local" || len(name) > maxIdentifier || !zonePattern.MatchString(name) { // replicas may differ in their local zone
		return nil, errors.New("not a zone's name")
	}
	return span.Zone(name)
}

// exactZoneName returns the name of the zone that is written in any case, and with spaces for underscores.
func exactZoneName(written string) (name string, ok bool) {
	name = zoneWordPattern.ReplaceAllStringFunc(strings.ReplaceAll(fold(written), " ", "_"), func(word string) string {
		for _, irregular := range irregularZoneWords {
			if strings.EqualFold(word, irregular) {
				return irregular
			}
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	// A file system that ignores case loads any spelling, which a replica elsewhere would not. So the exact one goes first.
	if _, err := loadZone(name); err == nil && !strings.EqualFold(written, "UTC") {
		return name, true
	}
	_, err := loadZone(written)
	return written, err == nil
}
