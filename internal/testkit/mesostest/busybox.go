package mesostest

import (
	"debug/elf"
	"os/exec"
	"testing"
)

// BusyBox returns a root file system for PushImage, with BusyBox's programs in /bin, and empty /app and /etc.
// It skips the test unless the machine has a BusyBox that needs no library.
func BusyBox(t *testing.T) (dir string) {
	t.Helper()
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Skip("needs busybox")
	}
	binary, err := elf.Open(busybox)
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Skip("needs a static BusyBox, such as Debian's package busybox-static")
	}
	dir = t.TempDir()
	run(t, "sh", "-ec", `chmod 755 "$1"; mkdir "$1/bin" "$1/app" "$1/etc"; cp "$2" "$1/bin/busybox"
for applet in $("$2" --list); do [ $applet = busybox ] || ln -s busybox "$1/bin/$applet"; done`, "sh", dir, busybox)
	return dir
}
