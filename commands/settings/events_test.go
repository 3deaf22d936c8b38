package settings

import "testing"

func FuzzEvents(f *testing.F) {
	for _, seed := range []string{"", "KEA", "Anoc", eventLetters, "K?"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, letters string) {
		events, err := parseEvents(letters)
		if err != nil {
			return
		}
		if events&usualEvents == usualEvents {
			events &^= NewKeyEvents | OverwrittenEvents | TypeChangedEvents
		}
		if again, err := parseEvents(formatEvents(events)); err != nil || again != events {
			t.Errorf("%q comes back as %q: %v", letters, formatEvents(again), err)
		}
	})
}
